"""`wxb train`"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wxb.kinds import KINDS
from wxb.options import flags
from wxb.text import listing, percent
from wxb_trainer.commands.output import json_option, show, show_json, skipped_lines, table
from wxb_trainer.options import Options

if TYPE_CHECKING:
    from wxb_trainer.training.summary import Summary, Training


@click.command()
@click.argument("data")
@flags(Options)
@click.option("--test", metavar="DATA", help="Report the accuracy on this data.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="By default models/DATA-LOSS.npz.",
)
@click.option("--force", is_flag=True, help="Replace an existing model file.")
@json_option
def train(data: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Fit a classifier and write its model file.

    DATA is a folder with one folder for each class, a zip or tar of one, a CSV of file and label,
    an .npz, a folder of CIFAR-10 batches or IDX files, or the name cifar10 or fashion-mnist.
    """
    from wxb import locate
    from wxb_trainer import datasets, training

    kind = "" if options["features"] in ("auto", "pixels") else f"-{Path(options['features']).stem}"
    out = out or locate.LOCAL / f"{datasets.name_of(data)}-{options['loss']}{kind}.npz"
    result = training.train(data, out=out, progress=True, **options)
    show(_warnings(result.summary), err=True)
    if as_json:
        identity = {"model": result.model.name, "version": result.model.version, "out": str(out)}
        show_json(identity | {"features": result.model.header.features} | result.summary.as_json())
    else:
        show(table(list(_summary(result, out, options["features"] == "auto")), left=2))


def _warnings(summary: "Summary") -> Iterator[str]:
    yield from skipped_lines(summary.skipped + (summary.test.skipped if summary.test else []))
    if not summary.converged:
        yield (
            f"Warning: the fit had not converged after {summary.iterations:,} iterations. Use a "
            "larger --reg or --max-iterations."
        )


def _summary(result: "Training", out: Path, automatic: bool) -> Iterator[tuple[str, str]]:
    model, summary = result.model, result.summary
    validation, test = summary.validation, summary.test
    shape = "×".join(map(str, model.shape))
    yield "Model", f"{out} ({summary.loss}, version {model.version})"
    yield "Features", _features(model.header.features, automatic)
    counts = f"{summary.images:,} used, {len(summary.skipped):,} skipped"
    yield "Images", f"{counts}; {len(model.labels):,} classes, {shape}"
    how = "as given" if summary.reg_given else "a guess, since no image could be held out"
    if validation:
        tried = [trial.reg for trial in summary.search]
        how = f"the best from {min(tried):g} to {max(tried):g}, by {validation.method}"
    yield "λ", f"{summary.reg:g}, {how}"
    state = "converged" if summary.converged else "NOT converged"
    yield (
        "Fit",
        f"{state}; {percent(summary.training_accuracy)} on its own training images",
    )
    for title, figures in ("Held out", validation), ("Test", test):
        if figures:
            share = f"{percent(figures.accuracy)} of {figures.images:,} images"
            baseline = f"always guessing the largest class gives {percent(figures.baseline)}"
            yield title, f"{share}; {baseline}"
    if test and test.on_training_data:
        yield "", "These test images are the model's own training data, so that figure flatters it."
    if measured := test or validation:
        recalls = sorted(
            (each.recall, each.label) for each in measured.classes if each.recall is not None
        )
        weakest = [f"{label} {percent(recall)}" for recall, label in recalls[:3] if recall < 1]
        yield "Weakest", ", ".join(weakest) or "none: every image was right"
    if summary.not_validated:
        yield "Not validated", f"{listing(summary.not_validated)}: no image could be held out"
    if test and test.unknown_classes:
        yield "Only in test", f"{listing(list(test.unknown_classes))}: left out of the figures"
    yield "Serve it", f"wxb serve {shlex.quote(str(out))}"


def _features(kind: str, automatic: bool) -> str:
    chosen = f"{kind}, chosen for {KINDS[kind].suits}" if automatic else kind
    if kind == "dinov2":
        return f"{chosen}. --features mobilenet is quicker; --size 224 sees more detail"
    if kind == "pixels":
        return f"{chosen}. For photos, --features patches or dinov2 is far more accurate"
    return f"{chosen}. --features dinov2 is slower, and often more accurate"
