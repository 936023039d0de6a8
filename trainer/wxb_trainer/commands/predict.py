"""`wxb predict`"""

import sys
from collections.abc import Callable
from pathlib import Path

import click

from wxb.errors import DataError
from wxb_trainer.commands.output import form_options


@click.command()
@click.argument("model_name", metavar="MODEL")
@click.argument("paths", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True)
@click.option(
    "--top-k",
    type=click.IntRange(min=1),
    help="Classes for each image; by default one, or all in JSON.",
)
@form_options
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also copy each image to DIR/LABEL, or to DIR/_not-sure.",
)
def predict(
    model_name: str, paths: tuple[str, ...], top_k: int | None, form: str | None, into: Path | None
) -> None:
    """Classify images, or all the images in folders.

    A bad file gets an error in its place and the rest go on; the exit status is then 1.
    """
    from wxb.locate import load
    from wxb.results import Failure
    from wxb_trainer import predictions

    model = load(model_name)
    writers: dict[str, Callable[[predictions.Results], bytes]] = {
        "json": predictions.as_json_lines,
        "csv": predictions.as_csv,
    }
    write = writers[form] if form else predictions.as_table
    done = failed = 0
    for results in predictions.classify_files(
        model, paths, top_k or (None if form == "json" else 1), into
    ):
        header = predictions.CSV_HEADER if form == "csv" and not done else b""
        click.echo(header + write(results), nl=False)
        done += len(results)
        failed += sum(isinstance(result, Failure) for result in results)
    if not done:
        raise DataError(f"There are no images in {', '.join(paths)}.")
    if failed:
        click.echo(f"{failed:,} of {done:,} files could not be read.", err=True)
        sys.exit(1)
