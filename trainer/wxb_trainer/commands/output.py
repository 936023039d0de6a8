"""Results for a terminal. Every line passes through `printable`, since it may hold users' text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wxb.options import Command
from wxb.text import columns, printable

if TYPE_CHECKING:
    from wxb_trainer.datasets.parts import Skipped

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="Also write a report, with pictures.",
)

_SKIPPED_SHOWN = 20


def form_options(command: Command) -> Command:
    as_json = click.option("--json", "form", flag_value="json", help="Print JSON Lines.")
    return as_json(click.option("--csv", "form", flag_value="csv", help="Print CSV.")(command))


def show(lines: Iterable[str], err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)


def show_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.encode(value))


def table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Aligned lines: the first `left` columns to the left, the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - columns(cell))
        return cell + gap if index < left else gap + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells]


def skipped_lines(skipped: Sequence["Skipped"]) -> list[str]:
    lines = [f"Skipped {file.filename}: {file.error}" for file in skipped[:_SKIPPED_SHOWN]]
    more = len(skipped) - len(lines)
    return [*lines, f"Skipped {more:,} more; --json names them all."] if more else lines


def check_suffix(output: Path | None, *suffixes: str) -> None:
    """A slip of the hand must not write a picture or a page over a model or a data set."""
    if output and output.suffix.lower() not in suffixes:
        raise click.UsageError(f"{output} should end in {suffixes[0]}.")
