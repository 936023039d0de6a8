"""`wxb train`"""

import math
import shlex
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wxb.kinds import KINDS
from wxb.options import flags
from wxb.text import listing, percent
from wxb_trainer.commands.output import json_option, show, show_json, skipped_lines, table
from wxb_trainer.commands.phrases import accuracy_lines, input_line, verdicts_line
from wxb_trainer.options import FeatureOptions, Options

if TYPE_CHECKING:
    from wxb_trainer.evaluation import Evaluation
    from wxb_trainer.training.summary import Summary, Training

_CONFLICTS_SHOWN = 5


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

    DATA is a folder with one folder for each class, a zip or tar of one, a table of file and label,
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
        show(table(list(_summary(result, data, out, options)), left=2))


def _warnings(summary: "Summary") -> Iterator[str]:
    yield from skipped_lines(summary.skipped + (summary.test.skipped if summary.test else []))
    for files in summary.conflicts[:_CONFLICTS_SHOWN]:
        yield f"Warning: one picture stands under several labels: {listing(files, 4)}."
    if (more := len(summary.conflicts) - _CONFLICTS_SHOWN) > 0:
        yield f"Warning: so do {more:,} more; --json names them all."
    if summary.blank:
        yield f"Warning: these images are blank to the model: {listing(summary.blank, 4)}."
    if not summary.converged:
        yield (
            f"Warning: the fit had not converged after {summary.iterations:,} iterations. Use a "
            "larger --reg or --max-iterations."
        )


def _summary(
    result: "Training", data: str, out: Path, options: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    model, summary = result.model, result.summary
    validation, test = summary.validation, summary.test
    yield "Model", f"{out} ({summary.loss}, version {model.version})"
    yield "Features", _features(model.header.features, options["features"] == "auto")
    counts = (
        f"{summary.images:,} used, {len(summary.skipped):,} skipped; {summary.distinct:,} distinct"
    )
    yield "Images", f"{counts}; {len(model.labels):,} classes, by {summary.layout[0]}"
    yield "Input", input_line(model.rule)
    how = "as given" if summary.reg_given else "a guess, since no image could be held out"
    if validation:
        tried = [trial.reg for trial in summary.search]
        how = f"the best from {min(tried):g} to {max(tried):g}, by {validation.method}"
    yield "λ", f"{summary.reg:g}, {how}"
    state = "converged" if summary.converged else "NOT converged"
    yield "Fit", f"{state}; {percent(summary.training_accuracy)} on its own training images"
    for title, figures in ("Held out", validation), ("Test", test):
        yield from accuracy_lines(title, figures) if figures else []
    if measured := (test if test and not test.on_training_data else validation or test):
        yield "Baseline", f"always guessing the largest class gives {percent(measured.baseline)}"
        weakest = [f"{each.label} {percent(each.recall)}" for each, _, _ in measured.weakest(3)]
        yield "Weakest", ", ".join(weakest) or "none: every image was right"
    yield from _verdicts(result, measured)
    if summary.not_validated:
        yield "Not validated", f"{listing(summary.not_validated)}: no picture could be held out"
    if summary.is_audit_worthwhile:
        yield "Check it", f"some labels or images look wrong: {_audit_command(data, options)}"
    yield "Serve it", f"wxb serve {shlex.quote(str(out))}"


def _verdicts(result: "Training", measured: "Evaluation | None") -> Iterator[tuple[str, str]]:
    from wxb_trainer.training.thresholds import images_needed

    decision, validation = result.model.header.decision, result.summary.validation
    if not (decision and validation and measured):
        yield "Verdicts", "none, since no image was held out to set their thresholds"
        return
    part = "held-out" if measured is validation else "test"
    yield (
        "Verdicts",
        f"{verdicts_line(measured)}, of the {part} images",
    )
    if decision.least_confidence is None:
        needed = math.ceil(float(images_needed(0, decision.max_error)))
        cause = (
            f"{validation.groups:,} held-out pictures are too few (it takes {needed:,} or more)"
            if validation.groups < 1.5 * needed
            else "even its most confident held-out answers are too often wrong"
        )
        yield "", f"Nothing is sure: to promise {percent(decision.max_error)} error, {cause}."


def _audit_command(data: str, options: dict[str, Any]) -> str:
    command = ["wxb", "audit", data]
    for each in fields(FeatureOptions):
        if (value := options[each.name]) != each.default:
            command += [f"--{each.name.replace('_', '-')}", *[str(value)] * (value is not True)]
    return shlex.join([*command, "--report", "audit.html"])


def _features(kind: str, automatic: bool) -> str:
    chosen = f"{kind}, chosen for {KINDS[kind].suits}" if automatic else kind
    if kind == "dinov2":
        return f"{chosen}. --features mobilenet is quicker; --size 224 sees more detail"
    if kind == "pixels":
        return f"{chosen}. For photos, --features patches or dinov2 is far more accurate"
    return f"{chosen}. --features dinov2 is slower, and often more accurate"
