"""`wxb evaluate`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wxb.text import listing, percent
from wxb_trainer.commands.output import (
    check_suffix,
    json_option,
    show,
    show_json,
    skipped_lines,
    table,
)

if TYPE_CHECKING:
    from wxb_trainer.evaluation import Evaluation

_LARGEST_MATRIX = 20


@click.command()
@click.argument("model_name", metavar="MODEL")
@click.argument("data")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="Also write a report with charts.",
)
@json_option
def evaluate(model_name: str, data: str, report: Path | None, as_json: bool) -> None:
    """Measure a model on labelled images.

    MODEL is a file, a name in ./models, or a bundled model's name. DATA is anything that
    'wxb train' reads; its test part is used if it has one.
    """
    from wxb.locate import load
    from wxb_trainer import datasets, evaluation, progress

    check_suffix(report, ".html", ".htm")
    model = load(model_name)
    with progress.showing(), datasets.open_data(data) as parts:
        outcomes = evaluation.judge(model, parts[datasets.held_out_part(parts)]())
        result = evaluation.summarise(model, outcomes)
        if report:
            from wxb_trainer.report import write_report

            write_report(report, model, datasets.name_of(data), outcomes, result)
            show([f"Wrote {report}"], err=True)
    show(skipped_lines(result.skipped), err=True)
    if as_json:
        import msgspec

        show_json({"model": model.name, "version": model.version} | msgspec.to_builtins(result))
    else:
        show(table(list(_figures(result)), left=2))
        show(["", *_per_class(result), "", *_confusion(result)])


def _figures(result: "Evaluation") -> Iterator[tuple[str, str]]:
    own = " (on the model's own training data, which flatters it)" * result.on_training_data
    yield "Accuracy", percent(result.accuracy) + own
    yield "Baseline", f"{percent(result.baseline)} by always guessing the largest class"
    yield from ((f"Top-{k}", percent(share)) for k, share in result.top_k.items() if k > 1)
    if result.log_loss is not None:
        yield "Log loss", f"{result.log_loss:.3f}"
        yield "Calibration error", percent(result.calibration_error)
    yield "Images", f"{result.images:,} used, {len(result.skipped):,} skipped"
    if unknown := result.unknown_classes:
        yield (
            "Not in the model",
            f"{listing(list(unknown))}: {sum(unknown.values()):,} images left out",
        )


def _per_class(result: "Evaluation") -> list[str]:
    rows = [
        (each.label, f"{each.images:,}", percent(each.precision), percent(each.recall))
        for each in result.classes
    ]
    return table([("Class", "Images", "Precision", "Recall"), *rows])


def _confusion(result: "Evaluation") -> list[str]:
    labels = [each.label for each in result.classes]
    if len(labels) > _LARGEST_MATRIX:
        rows = [(true, said, f"{count:,}") for true, said, count in result.commonest_mistakes()]
        return table([("Class", "Mistaken for", "Images"), *rows], left=2)
    header = ["True \\ predicted", *(f"[{index}]" for index in range(len(labels)))]
    counts = [[f"[{k}] {labels[k]}", *map(str, row)] for k, row in enumerate(result.confusion)]
    return table([header, *counts])
