"""Whether wxb's figures and verdicts are true, by repeated runs on real photos."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import wxb_trainer
from bench.common import HERE, WORK, environment, tools
from wxb.features import Encoder
from wxb.images import read_image
from wxb.text import percent

SETS = "flowers", "waste", "steel"
_RNG = np.random.default_rng(0)


def _shifted(image: Image.Image, most: float = 0.03) -> Image.Image:
    left, top = _RNG.uniform(0, 2 * most, 2)
    box = np.array([left, top, 1 - 2 * most + left, 1 - 2 * most + top]) * (image.size * 2)
    return ImageEnhance.Brightness(image.crop(tuple(box))).enhance(_RNG.uniform(0.9, 1.1))


COPIES: dict[str, Callable[[Image.Image], list[Image.Image]]] = {
    "saved again": lambda image: [image, image.reduce(2), image.resize((200, 200))],
    "a burst": lambda image: [_shifted(image) for _ in range(4)],
    "mirrored": lambda image: [image, ImageOps.mirror(image)],
    "Roboflow's": lambda image: [_shifted(image.rotate(_RNG.uniform(-15, 15)), 0.1) for _ in "abc"],
}


def copies(photos: Path) -> Iterator[str]:
    for name in SETS[:2]:
        for kind, copy in COPIES.items():
            with tempfile.TemporaryDirectory() as folder:
                for file in _files(photos / name / "train"):
                    (home := Path(folder, file.parent.name)).mkdir(exist_ok=True)
                    for n, image in enumerate(copy(Image.open(file))):
                        mark = f"_jpg.rf.{n:032x}" if kind == "Roboflow's" else f"-{n}"
                        image.save(home / f"{file.stem}{mark}.jpg", quality=90 - 10 * n)
                figures = []
                for features in "patches", "dinov2":
                    run = wxb_trainer.train(folder, test=photos / name, features=features).summary
                    assert run.validation and run.test
                    held_out, test = run.validation.accuracy, run.test.accuracy_all
                    figures.append(f"{features} {percent(held_out)} for {percent(test)}")
            yield f"Held out, {name}, {kind}: {', '.join(figures)}"


def draws(photos: Path, runs: int = 40) -> Iterator[str]:
    """Each run trains on a seeded draw from all of a set's photos, and is tested on the others."""
    for name in SETS:
        files = _files(photos / name / "train") + _files(photos / name / "test")
        labels = np.array([file.parent.name for file in files])
        usual = len(_files(photos / name / "train")) // len(set(labels))
        held, broken, shares = 0, 0, []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            small = _run(files, _drawn(labels, int(rng.integers(10, 51)), rng), seed)
            assert small.validation and small.test
            held += (
                small.validation.interval[0] <= small.test.accuracy <= small.validation.interval[1]
            )
            test = _run(files, _drawn(labels, usual, rng), seed).test
            assert test and test.sure
            broken += (test.sure.error or 0) > 0.05
            shares.append(test.sure.share)
        yield (
            f"{name}, {runs} draws: the interval held the test accuracy in {held}; sure answers "
            f"were over 5% wrong in {broken}, and {percent(float(np.median(shares)))} of all"
        )


def strangers(photos: Path) -> Iterator[str]:
    for features in "dinov2", "mobilenet", "patches", "pixels":
        for name in SETS:
            training = wxb_trainer.train(photos / name, features=features)
            test = training.summary.test
            assert test and test.verdicts and test.sure
            others = (_files(photos / other / "test") for other in SETS if other != name)
            caught = [
                percent(
                    float(
                        np.mean(
                            [p.verdict == "unfamiliar" for p in training.model.predict_batch(files)]
                        )
                    )
                )
                for files in others
            ]
            yield (
                f"{name}, {features}: {percent(test.accuracy)} right, {percent(test.sure.share)} "
                f"sure and {percent(test.sure.error)} of those wrong, calibration error "
                f"{percent(test.calibration_error)}; unfamiliar are "
                f"{percent(test.verdicts['unfamiliar'].share)} of its own, "
                f"and {' and '.join(caught)} of the others"
            )


def wrong_labels(photos: Path, runs: int = 10) -> Iterator[str]:
    """5% of the labels are changed. Each side gets a list twice as long, and the same features."""
    for name in SETS:
        files = _files(photos / name / "train")
        classes, labels = np.unique([file.parent.name for file in files], return_inverse=True)
        model = wxb_trainer.train(photos / name / "train", reg=1).model
        assert isinstance(model.features, Encoder)
        x = model.features.encode(np.array([read_image(file, model.rule).pixels for file in files]))
        found, count = np.zeros(3), round(0.05 * len(files))
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            changed, noisy = rng.choice(len(files), count, replace=False), labels.copy()
            noisy[changed] = (noisy[changed] + rng.integers(1, len(classes), count)) % len(classes)
            table = _table(files, classes[noisy].tolist(), ["train"] * len(files))
            listed = [files.index(Path(each.filename)) for each in wxb_trainer.audit(table)]
            np.savez(WORK / "noisy.npz", x=x, labels=noisy)
            peer = [
                tools("cleanlab") / "python",
                HERE / "peers/with_cleanlab.py",
                WORK / "noisy.npz",
            ]
            lines = subprocess.check_output(peer, env=environment()).splitlines()
            lists = listed, *([*map(int, line.split())] for line in lines)
            found += [np.isin(changed, each[: 2 * count]).mean() / runs for each in lists]
        ours, flagged, ranked = map(percent, found)
        yield f"Wrong labels found, {name}: wxb {ours}; cleanlab {flagged} flagged, {ranked} ranked"


def _files(part: Path) -> list[Path]:
    return sorted(part.absolute().glob("*/*.jpg"))


def _drawn(labels: "np.typing.NDArray[np.str_]", count: int, rng: np.random.Generator) -> set[int]:
    each = (rng.permutation(np.flatnonzero(labels == name))[:count] for name in np.unique(labels))
    return {int(index) for drawn in each for index in drawn}


def _run(files: list[Path], drawn: set[int], seed: int) -> wxb_trainer.Summary:
    parts = ["train" if index in drawn else "test" for index in range(len(files))]
    table = _table(files, [file.parent.name for file in files], parts)
    return wxb_trainer.train(table, seed=seed).summary


def _table(files: list[Path], labels: list[str], parts: list[str]) -> Path:
    rows = (",".join(map(str, row)) for row in zip(files, labels, parts, strict=True))
    (table := WORK / "draw.csv").write_text("\n".join(["file,label,split", *rows]))
    return table
