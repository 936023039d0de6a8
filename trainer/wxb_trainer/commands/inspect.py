"""`wxb inspect`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wxb.text import listing, percent
from wxb_trainer.commands.output import check_suffix, json_option, show, show_json, table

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
    yield "Input", "×".join(map(str, model.shape))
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
        figures = [f"{percent(share)} on {part} images" for part, share in record.accuracy.items()]
        yield "Accuracy", ", ".join(figures)
