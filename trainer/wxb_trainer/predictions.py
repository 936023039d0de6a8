"""Classifying any number of files, a few at a time, and writing the results."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import msgspec

from wxb.errors import ImageError
from wxb.model import Model
from wxb.pieces import in_pieces
from wxb.results import Failure, Prediction
from wxb.text import columns, percent, printable, unicode_name
from wxb_trainer.datasets.parts import Sources
from wxb_trainer.datasets.walk import image_files
from wxb_trainer.encoding.stream import picture_of
from wxb_trainer.sorting import copy_into

Results = list[Prediction | Failure]

CSV_HEADER = b"filename,label,score,probability,error,verdict\r\n"
_AT_A_TIME = 256
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?\Z)\s*[=+\-@]|[\t\r]")


def classify_files(
    model: Model, paths: Sequence[str], top_k: int | None, into: Path | None = None
) -> Iterator[Results]:
    files = (f for path in paths for f in _files(path, into))
    while batch := list(islice(files, _AT_A_TIME)):
        pieces = in_pieces(partial(_classify, model, top_k), batch, model.features.operations)
        results = list(chain.from_iterable(pieces))
        for file, result in zip(batch, results, strict=True):
            if into and isinstance(result, Prediction):
                copy_into(into, Path(file), result)
        yield results


def as_json_lines(results: Sequence[msgspec.Struct]) -> bytes:
    return msgspec.json.Encoder().encode_lines(results)


def as_csv(results: Results) -> bytes:
    """A row for each class shown."""
    rows: list[list[object]] = []
    for result in results:
        if isinstance(result, Failure):
            rows.append([result.filename, None, None, None, result.error, None])
        else:
            rows += (
                [result.filename, c.label, c.score, c.probability, None, result.verdict]
                for c in result.classes
            )
    return csv_lines(rows)


def csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return buffer.getvalue().encode()


def as_table(results: Results) -> bytes:
    names = [printable(result.filename or "") for result in results]
    width, lines = max(map(columns, names)), []
    for name, result in zip(names, results, strict=True):
        if isinstance(result, Failure):
            said = f"error: {result.error}"
        else:
            said = ", ".join(
                f"{shown.label} (score {shown.score:.2f})"
                if shown.probability is None
                else f"{shown.label} ({percent(shown.probability)})"
                for shown in result.classes
            ) + f"  {result.verdict}" * bool(result.verdict)
        lines.append(f"{name}{' ' * (width - columns(name))}  {printable(said)}\n")
    return "".join(lines).encode()


def _files(path: str, into: Path | None) -> Iterable[str]:
    if not Path(path).is_dir():
        return [path]
    if not (into and into.resolve().is_relative_to(Path(path).resolve())):
        return image_files(path)
    if into.resolve() == Path(path).resolve():
        return list(image_files(path))  # Listed before the first copy appears among them.
    copies = into.resolve()
    return (
        file for file in image_files(path) if not Path(file).parent.resolve().is_relative_to(copies)
    )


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
