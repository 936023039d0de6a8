"""What has no peer: small requests beside large ones, and memory over a million requests."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import requests

from bench import workloads
from bench.load import load
from bench.servers import running
from wxb.arrays import Bytes


def measure(images: Bytes) -> Iterator[str]:
    small = workloads.single([workloads.encoded(image, "PNG") for image in images[:200]])
    photo, done = workloads.photo(images, zoom=3), threading.Event()

    def post_photos(url: str) -> int:
        count = 0
        while not done.is_set():
            requests.post(f"{url}/predict", photo, timeout=60).raise_for_status()
            count += 1
        return count

    with running("wxb", small) as server, ThreadPoolExecutor(2) as pool:
        served, sizes = 0, []
        while served < 1_000_000:
            served += load(server.url, small, 16, 10).requests
            sizes.append(f"{server.megabytes():.1f}")
        yield f"Memory every 10 s, over {served:,} requests: {', '.join(sizes)} MB"

        posters = [pool.submit(post_photos, server.url) for _ in range(2)]
        try:
            p99 = load(server.url, small, 4, 10).p99_ms
        finally:
            done.set()
        count = sum(poster.result() for poster in posters)
        yield f"p99 of small requests while two clients post {count} large photos: {p99:.1f} ms"
