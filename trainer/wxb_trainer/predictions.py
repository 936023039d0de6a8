"""Classifying any number of files, a few at a time, and writing the results."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import msgspec

from wxb.errors import ImageError
from wxb.model import Model
from wxb.results import Failure, Prediction
from wxb.text import columns, percent, printable, unicode_name
from wxb_trainer.datasets.parts import Sources
from wxb_trainer.datasets.walk import image_files
from wxb_trainer.encoding.stream import in_pieces, picture_of

Results = list[Prediction | Failure]

CSV_HEADER = b"filename,label,score,probability,error\r\n"
_AT_A_TIME = 256
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?\Z)\s*[=+\-@]|[\t\r]")


def classify_files(model: Model, paths: Sequence[str], top_k: int | None) -> Iterator[Results]:
    files = (f for path in paths for f in (image_files(path) if Path(path).is_dir() else [path]))
    while batch := list(islice(files, _AT_A_TIME)):
        pieces = in_pieces(partial(_classify, model, top_k), batch, model.features.operations)
        yield list(chain.from_iterable(pieces))


def as_json_lines(results: Results) -> bytes:
    return msgspec.json.Encoder().encode_lines(results)


def as_csv(results: Results) -> bytes:
    """A row for each class shown. Text that a spreadsheet would run gets a leading apostrophe."""

    def text(cell: str | None) -> str | None:
        return f"'{cell}" if cell and _FORMULA.match(cell) else cell

    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for result in results:
        if isinstance(result, Failure):
            writer.writerow([text(result.filename), None, None, None, result.error])
        else:
            writer.writerows(
                [text(result.filename), text(shown.label), shown.score, shown.probability, None]
                for shown in result.classes
            )
    return buffer.getvalue().encode()


def as_table(results: Results) -> bytes:
    names = [printable(result.filename or "") for result in results]
    width, lines = max(map(columns, names)), []
    for name, result in zip(names, results, strict=True):
        if isinstance(result, Failure):
            verdict = f"error: {result.error}"
        else:
            verdict = ", ".join(
                f"{shown.label} (score {shown.score:.2f})"
                if shown.probability is None
                else f"{shown.label} ({percent(shown.probability)})"
                for shown in result.classes
            )
        lines.append(f"{name}{' ' * (width - columns(name))}  {printable(verdict)}\n")
    return "".join(lines).encode()


def _classify(model: Model, top_k: int | None, files: Sources) -> Results:
    pictures = [picture_of(file, model.rule) for file in files]
    scored = iter(model.classify([p for p in pictures if not isinstance(p, ImageError)], top_k))
    results: Results = [
        Failure(error=str(p), code=p.code) if isinstance(p, ImageError) else next(scored)
        for p in pictures
    ]
    for result, file in zip(results, files, strict=True):
        result.filename = unicode_name(str(file))
    return results
