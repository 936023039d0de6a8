"""`wxb inspect`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wxb.text import listing, percent, span
from wxb_trainer.commands.output import check_suffix, json_option, show, show_json, table
from wxb_trainer.commands.phrases import input_line

if TYPE_CHECKING:
    from wxb.model import Model


@click.command()
@click.argument("model_name", metavar="MODEL")
@click.option(
    "--templates",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Draw each class's template or weights, or a patch model's filters.",
)
@json_option
def inspect(model_name: str, templates: Path | None, as_json: bool) -> None:
    """Describe a model, and draw what it has learnt."""
    from wxb.locate import load

    check_suffix(templates, ".png")
    model = load(model_name)
    if templates:
        from wxb import files, pictures

        with files.atomic_write(templates) as file:
            file.write(pictures.png(pictures.templates(model)))
        show([f"Wrote {templates}"], err=True)
    if as_json:
        show_json(model.info())
    else:
        show(table(list(_facts(model)), left=2))


def _facts(model: "Model") -> Iterator[tuple[str, str]]:
    from wxb_trainer.record import record_of

    record = record_of(model)
    yield "Model", f"{model.name}, version {model.version}"
    yield "Classes", f"{len(model.labels):,}: {listing(model.labels, 20)}"
    yield "Input", input_line(model.rule)
    yield "[W b]", f"{'×'.join(map(str, model.weights.shape))}, on {model.header.features}"
    settings = [
        f", {sign} = {n:g}" for sign, n in (("λ", record.reg), ("Δ", record.delta)) if n is not None
    ]
    yield (
        "Loss",
        model.header.loss + "".join(settings) + " (not converged)" * (not record.converged),
    )
    if source := record.trained_on:
        yield (
            "Trained on",
            f"{source.images:,} images of {source.name}" + ", mirrored too" * source.mirror,
        )
    if record.accuracy:
        intervals = {part: f" ({span(each)})" for part, each in record.interval.items()}
        figures = [
            f"{percent(share)}{intervals.get(part, '')} on {part} images"
            for part, share in record.accuracy.items()
        ]
        yield "Accuracy", ", ".join(figures)
    if not (decision := model.header.decision):
        yield "Verdicts", "none"
    elif decision.least_confidence is None:
        yield "Verdicts", f"never sure, since it cannot promise {percent(decision.max_error)} error"
    else:
        measure = "probability" if model.has_probabilities else "lead"
        promise = f"for at most {percent(decision.max_error)} error"
        yield "Verdicts", f"sure from a {measure} of {decision.least_confidence:.3g}, {promise}"
