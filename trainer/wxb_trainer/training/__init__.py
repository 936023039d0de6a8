"""`train`: from the user's data to a model file and a summary."""

import os
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from wxb.arrays import Shape
from wxb.errors import DataError, WxbError
from wxb.header import Header
from wxb.images import Rule
from wxb.model import Model
from wxb.modelfile import write_model
from wxb.text import listing
from wxb_trainer import datasets, evaluation, fingerprints
from wxb_trainer.datasets.parts import Images, Listing
from wxb_trainer.encoding.stream import decode
from wxb_trainer.options import FILE_SIZE, Options
from wxb_trainer.progress import showing
from wxb_trainer.record import Record, Source
from wxb_trainer.training.fitting import Fitted, fit_images
from wxb_trainer.training.summary import Summary, Training


def train(
    data: datasets.Data,
    *,
    test: datasets.Data | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: bool = False,
    **options: Any,
) -> Training:
    """Fit a model to `data`, and write it to `out` if that is given.

    `options` are those of `wxb train`, such as loss="svm" or features="patches".
    """
    chosen = Options(**options)
    if out is not None:
        _check_destination(Path(out), force, [data, test])
    with showing(progress), threadpool_limits(1):
        images, test_images = _read(data, test, chosen)
        hashes = fingerprints.hashes(images.pixels)
        fitted = fit_images(images, hashes, chosen)
        meta = msgspec.to_builtins(_record(datasets.name_of(data), len(hashes), fitted, chosen))
        model = Model(
            fitted.weights,
            fitted.features,
            tuple(images.classes),
            Header(
                loss=meta.pop("loss"),
                features=chosen.features,
                preprocessing=Rule(images.pixels.shape[1:]),
            ),
            meta,
            fingerprint=fingerprints.fingerprint(hashes),
        )
        tested = None
        if test_images:
            tested = evaluation.summarise(model, test_images, evaluation.judge(model, test_images))
    if tested and not tested.on_training_data:
        meta["accuracy"]["test"] = tested.accuracy
    if out is not None:
        _check_destination(Path(out), force, [])  # Another run may have finished meanwhile.
        model = write_model(model, Path(out))
    return Training(model, _summary(images, fitted, chosen, tested))


def _check_destination(out: Path, force: bool, inputs: list[datasets.Data | None]) -> None:
    if out.suffix != ".npz" or out.is_dir():
        raise WxbError(f"{out} cannot be a model file. Give --out a file name that ends in .npz.")
    if out.exists():
        paths = [Path(each) for each in inputs if isinstance(each, str | os.PathLike)]
        if any(path.exists() and out.samefile(path) for path in paths):
            raise WxbError(f"{out} is the data set itself. Choose another --out.")
        if not force:
            raise WxbError(f"{out} already exists. Use --force to replace it, or another --out.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise WxbError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --out."
        ) from error


def _read(
    data: datasets.Data, test: datasets.Data | None, options: Options
) -> tuple[Images, Images | None]:
    """The training and the test images. Every fault in either is found before the fit begins."""
    with datasets.open_data(data) as parts:
        if "train" not in parts:
            raise DataError(f"The data has the parts {listing(list(parts))}, but none to train on.")
        listings = [parts[name]() for name in ("train", "val") if name in parts]
        shape = _shape(listings[0], options)
        images = decode(listings, shape, "Reading")
        _check_classes(images)
        if test is None and "test" not in parts:
            return images, None
        with datasets.open_data(test) if test is not None else nullcontext(parts) as source:
            tests = decode([source[datasets.held_out_part(source)]()], shape, "Reading test")
    evaluation.check_overlap(tests, images.classes)
    return images, tests


def _shape(source: Listing, options: Options) -> Shape:
    own = source.images.shape[1:] if isinstance(source.images, np.ndarray) else None
    height, width, channels = own or (FILE_SIZE, FILE_SIZE, 3)
    return options.size or height, options.size or width, 1 if options.gray else min(channels, 3)


def _check_classes(images: Images) -> None:
    counts = np.bincount(images.labels, minlength=len(images.classes))
    empty = [name for name, count in zip(images.classes, counts, strict=True) if not count]
    example = ""
    if images.skipped:
        first = images.skipped[0]
        example = (
            f" {len(images.skipped):,} files were skipped, such as {first.filename}: {first.error}"
        )
    if not len(images.labels):
        raise DataError(f"There are no readable images to train on.{example}")
    if empty:
        raise DataError(
            f"The class {listing(empty)} is empty: it has no readable images. Add some, or remove "
            f"the class.{example}"
        )
    if len(images.classes) < 2:
        raise DataError(f"There is one class only, {images.classes[0]!r}. Give at least two.")


def _record(name: str, images: int, fitted: Fitted, options: Options) -> Record:
    accuracy = {"training": fitted.training_accuracy}
    if fitted.validation:
        accuracy["validation"] = fitted.validation.accuracy
    curve = fitted.fit.curve
    return Record(
        loss=options.loss,
        reg=fitted.reg,
        delta=None if options.loss == "softmax" else options.delta,
        trained_on=Source(name, images, options.mirror, options.balance, options.seed),
        accuracy=accuracy,
        converged=fitted.fit.converged,
        search=fitted.trials,
        curve=[*curve[: -1 : 1 + len(curve) // 100], curve[-1]],
    )


def _summary(
    images: Images, fitted: Fitted, options: Options, tested: evaluation.Evaluation | None
) -> Summary:
    held_out = fitted.validation.classes if fitted.validation else []
    validated = {result.label for result in held_out if result.images}
    return Summary(
        images=len(images.labels),
        classes=dict(zip(images.classes, np.bincount(images.labels).tolist(), strict=True)),
        skipped=images.skipped,
        loss=options.loss,
        reg=fitted.reg,
        search=fitted.trials,
        objective=fitted.fit.objective,
        iterations=fitted.fit.curve[-1][0],
        converged=fitted.fit.converged,
        training_accuracy=fitted.training_accuracy,
        validation=fitted.validation,
        not_validated=[n for n in images.classes if n not in validated and options.reg is None],
        test=tested,
    )
