"""What has no peer: small requests beside large ones, a million requests, and overload."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from bench import encoders, workloads
from bench.load import load
from bench.servers import running
from wxb.arrays import Bytes
from wxb.locate import BUNDLED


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


def overload(images: Bytes, photos: Path) -> Iterator[str]:
    """One worker, whose capacity 8 connections fill. Then 1,000, which ask again at once."""
    small = workloads.single([workloads.encoded(image, "PNG") for image in images[:200]])
    cases = {
        "pixels": (workloads.MODEL, small),
        "patches": (BUNDLED / "cifar10-patches.npz", small),
    }
    for kind in "mobilenet", "dinov2":
        file = encoders.model_of(photos, kind)
        cases[kind] = file, encoders.photo_work(photos, file)
    for kind, (file, work) in cases.items():
        with running("wxb", work, file, "--workers", 1) as server, ThreadPoolExecutor(1) as pool:
            capacity = load(server.url, work, 8, 4, checked=False).images_a_second
            flood = pool.submit(load, server.url, work, 1000, 10, kind != "patches", True)
            probes = []
            while not flood.done():
                start = time.perf_counter()
                requests.get(f"{server.url}/healthz", timeout=30).raise_for_status()
                probes.append(time.perf_counter() - start)
                time.sleep(0.1)
        result = flood.result()
        yield (
            f"Overload, {kind}: {result.images_a_second / capacity:.0%} of {capacity:,.0f} images/s"
            f", {result.refused / 10:,.0f} refusals/s, slowest probe {1000 * max(probes):.0f} ms"
        )
