"""`train`: from the user's data to a model file and a summary."""

import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from wxb.errors import DataError, WxbError
from wxb.header import Header
from wxb.images import Picture, Rule
from wxb.model import Model
from wxb.modelfile import write_model
from wxb.text import listing
from wxb_trainer import datasets
from wxb_trainer.datasets.checks import check_classes, check_overlap
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoding import encode, stream
from wxb_trainer.encoding.choice import choose_kind
from wxb_trainer.encoding.workers import on_cluster
from wxb_trainer.evaluation.figures import summarise
from wxb_trainer.evaluation.outcomes import judge
from wxb_trainer.options import Options
from wxb_trainer.progress import showing
from wxb_trainer.training.fitting import fit
from wxb_trainer.training.summary import Summary, Training

__all__ = ["Header", "Model", "Summary", "Training", "evaluation", "fingerprints", "train"]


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
    with showing(progress), threadpool_limits(1), ExitStack() as cleanup:
        images, tests = _listings(data, test, chosen, cleanup)
        kind = choose_kind(images, chosen)
        cleanup.enter_context(on_cluster(chosen.cluster))
        with encode(images, kind, chosen) as encoded:
            model, summary = fit(encoded, kind, datasets.name_of(data), chosen)
        del encoded  # Its rows would stay in memory beside the test images.
        if tests:
            summary.test = summarise(model, judge(model, tests, chosen.group))
    model = replace(model, record=summary.as_record())
    if out is not None:
        _check_destination(Path(out), force, [])  # Another run may have finished meanwhile.
        model = write_model(model, Path(out))
    return Training(model, summary)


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


def _listings(
    data: datasets.Data, test: datasets.Data | None, options: Options, cleanup: ExitStack
) -> tuple[Listing, Listing | None]:
    """The training and the test images. Faults in either are found before the long work begins."""
    parts = cleanup.enter_context(datasets.open_data(data, options))
    if "train" not in parts:
        raise DataError(f"The data has the parts {listing(list(parts))}, but none to train on.")
    images = datasets.take(parts, "train", options)
    if "val" in parts and options.reg is None:
        images = images.with_val(datasets.take(parts, "val", options))
    check_classes(images)
    if test is not None:
        parts = cleanup.enter_context(datasets.open_data(test, options))
    elif "test" not in parts:
        return images, None
    tests = datasets.take(parts, datasets.held_out_part(parts), options)
    check_overlap(tests, images.trained_classes)
    dot = Rule((1, 1, 3))
    if not any(isinstance(stream.picture_of(source, dot), Picture) for source in tests.images):
        check_overlap(stream.decode_all(tests, dot).listing, images.trained_classes)
    return images, tests
