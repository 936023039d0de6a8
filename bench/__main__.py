"""python -m bench --cifar10 FOLDER --photos FOLDER [PART...]: prints as it measures."""

import shutil
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from pathlib import Path

import click
import numpy as np

from bench import chart, encoders, endurance, interfaces, releases, serving, shapes, training, trust
from bench.common import WORK, Row
from wxb.arrays import Bytes, Shape
from wxb.images import Rule
from wxb_trainer.datasets import open_data
from wxb_trainer.encoding.stream import Decoded, decode_all

PARTS = (
    *("requests", "footprint", "photos", "overload", "lean", "endurance", "photo-servers"),
    *("softmax", "svms", "folder", "scale", "fine-tuning", "classes", "large", "cluster"),
    *("copies", "draws", "strangers", "labels", "interfaces"),
)
RELEASE_PARTS = "released", "released-patches"
"""These need --released."""


@cache
def read(data: str, part: str, shape: Shape = (32, 32, 3)) -> Decoded:
    with open_data(data) as parts:
        return decode_all(parts[part](), Rule(shape))


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS + RELEASE_PARTS))
@click.option("--cifar10", required=True, help="CIFAR-10 as {train,test}/<class>/*.jpg.")
@click.option("--fashion-mnist", default="fashion-mnist", help="The folder of its IDX files.")
@click.option("--photos", type=Path, required=True, help="flowers/, waste/ and steel/, likewise.")
@click.option("--released", type=Path, help="Another version's wxb command, as a further peer.")
@click.option("--rounds", default=3, help="How often each side runs.")
def main(
    parts: tuple[str, ...],
    cifar10: str,
    fashion_mnist: str,
    photos: Path,
    released: Path | None,
    rounds: int,
) -> None:
    if missing := [tool for tool in ("wrk", "time") if not shutil.which(tool)]:
        raise click.ClickException(f"Install {' and '.join(missing)} first.")
    WORK.mkdir(parents=True, exist_ok=True)
    images: Bytes = np.random.default_rng(0).permutation(read(cifar10, "test").pixels)
    measure: dict[str, Callable[[], Iterable[Row | str]]] = {
        "requests": lambda: serving.requests(images, rounds, released),
        "footprint": lambda: serving.footprint(images, rounds),
        "photos": lambda: serving.photos(images, rounds),
        "softmax": lambda: chain(
            training.softmax("CIFAR-10", read(cifar10, "train"), 1e-3, 1.68155, rounds),
            training.softmax(
                "Fashion-MNIST", read(fashion_mnist, "train", (28, 28, 1)), 1e-4, 0.39603, rounds
            ),
        ),
        "svms": lambda: training.svms(read(cifar10, "train")),
        "folder": lambda: training.folder(Path(cifar10), rounds),
        "scale": lambda: training.scale(read(cifar10, "train")),
        "endurance": lambda: endurance.measure(images),
        "overload": lambda: endurance.overload(images, photos),
        "lean": lambda: serving.lean(images),
        "photo-servers": lambda: encoders.servers(photos, rounds),
        "fine-tuning": lambda: encoders.training(photos, rounds),
        "classes": lambda: shapes.many_classes(
            np.random.default_rng(0).permutation(read(cifar10, "train").pixels), rounds
        ),
        "large": lambda: shapes.large_images(photos),
        "cluster": lambda: shapes.cluster(photos, rounds),
        "interfaces": lambda: interfaces.measure(photos),
        "copies": lambda: trust.copies(photos),
        "draws": lambda: trust.draws(photos),
        "strangers": lambda: trust.strangers(photos),
        "labels": lambda: trust.wrong_labels(photos),
    }
    if released:
        roots = {"CIFAR-10": cifar10, "Fashion-MNIST": fashion_mnist}
        measure["released"] = lambda: releases.on_pixels(
            released,
            roots,
            {
                "CIFAR-10": read(cifar10, "train"),
                "Fashion-MNIST": read(fashion_mnist, "train", (28, 28, 1)),
            },
            rounds,
        )
        measure["released-patches"] = lambda: releases.on_patches(
            released, roots, read(cifar10, "train")
        )
    elif set(parts) & set(RELEASE_PARTS):
        raise click.UsageError("Those parts need --released.")
    print("| Work | wxb | Peer | Peer's figure | Ratio (range) |\n|---|---|---|---|---|")
    rows = []
    for part in parts or measure:
        for result in measure[part]():
            print(result, flush=True)
            rows += [result] if isinstance(result, Row) else []
    if rows:
        chart.draw(rows, WORK / "benchmarks.png")
        click.echo(f"Drew {WORK / 'benchmarks.png'}", err=True)


if __name__ == "__main__":  # Dask's workers import this module too.
    main()
