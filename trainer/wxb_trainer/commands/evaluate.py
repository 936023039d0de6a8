"""`wxb evaluate`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wxb.options import flags
from wxb.text import listing, percent, span
from wxb_trainer.commands.output import (
    check_suffix,
    json_option,
    report_option,
    show,
    show_json,
    skipped_lines,
    table,
)
from wxb_trainer.commands.phrases import accuracy_lines, verdicts_line
from wxb_trainer.options import Labelling

if TYPE_CHECKING:
    from wxb_trainer.evaluation import Evaluation
    from wxb_trainer.evaluation.comparison import Comparison

_LARGEST_MATRIX = 20


@click.command()
@click.argument("model_name", metavar="MODEL")
@click.argument("data")
@click.option("--against", metavar="OLD", help="Compare with this model, on the same images.")
@report_option
@json_option
@flags(Labelling)
def evaluate(
    model_name: str,
    data: str,
    against: str | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure a model on labelled images.

    MODEL is a file, a name in ./models, or a bundled model's name. DATA is anything that
    'wxb train' reads; its test part is used if it has one.
    """
    from wxb.locate import load
    from wxb_trainer import datasets, evaluation, progress

    check_suffix(report, ".html", ".htm")
    model, old, labelling = (
        load(model_name),
        load(against) if against else None,
        Labelling(**options),
    )
    with progress.showing(), datasets.open_data(data, labelling) as parts:
        result, outcomes = evaluation.measure(model, old, parts, labelling)
        part = datasets.held_out_part(parts) if len(parts) > 1 else None
        if report:
            from wxb_trainer.report import write_report

            write_report(report, model, datasets.name_of(data), part, outcomes, result)
            show([f"Wrote {report}"], err=True)
    show(skipped_lines(result.skipped), err=True)
    if as_json:
        import msgspec

        show_json({"model": model.name, "version": model.version} | msgspec.to_builtins(result))
    elif result.against:
        show(_comparison(result.against))
    else:
        show(table(list(_figures(result)), left=2))
        show(["", *_per_class(result), "", *_confusion(result)])


def _figures(result: "Evaluation") -> Iterator[tuple[str, str]]:
    yield from accuracy_lines("Accuracy", result)
    yield "Baseline", f"{percent(result.baseline)} by always guessing the largest class"
    yield from ((f"Top-{k}", percent(share)) for k, share in result.top_k.items() if k > 1)
    if result.verdicts:
        yield "Verdicts", verdicts_line(result)
    if result.log_loss is not None:
        yield "Log loss", f"{result.log_loss:.3f}"
        yield "Calibration error", percent(result.calibration_error)
    yield "Images", f"{result.images:,} used, {len(result.skipped):,} skipped"


def _comparison(result: "Comparison") -> list[str]:
    rows = [
        (
            title,
            f"{side.model} ({side.version})",
            f"{percent(side.accuracy)} (95% interval {span(side.interval)})"
            + f"; it lacks {listing(side.lacks, 3)}, and gets those wrong" * bool(side.lacks),
        )
        for title, side in (("New", result.new), ("Old", result.old))
    ]
    left_out = f" {result.seen:,} that either was trained on were left out." * bool(
        result.seen and not result.on_training_data
    )
    counts = f"Of {result.images:,} images, {result.fixed:,} were fixed"
    counts += f" and {result.broken:,} broken.{left_out}"
    changes = [
        (c.label, f"{c.images:,}", f"{c.fixed:,}", f"{c.broken:,}")
        for c in result.classes[:_LARGEST_MATRIX]
    ]
    by_class = ["", *table([("Class", "Images", "Fixed", "Broken"), *changes])] if changes else []
    return [*table(rows, left=3), "", counts, result.conclusion, *by_class]


def _per_class(result: "Evaluation") -> list[str]:
    rows = [
        (each.label, f"{each.images:,}", percent(each.precision), percent(each.recall))
        for each in result.classes
    ]
    return table([("Class", "Images", "Precision", "Recall"), *rows])


def _confusion(result: "Evaluation") -> list[str]:
    labels = [each.label for each in result.classes]
    if len(labels) > _LARGEST_MATRIX:
        rows = [
            (each.label, said, f"{count:,} of {each.images:,}")
            for each, said, count in result.weakest(15)
        ]
        return table([("Weakest class", "Most often taken for", "Images"), *rows], left=2)
    header = ["True \\ predicted", *(f"[{index}]" for index in range(len(labels)))]
    counts = [[f"[{k}] {labels[k]}", *map(str, row)] for k, row in enumerate(result.confusion)]
    return table([header, *counts])
