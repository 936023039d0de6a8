"""Any table file as rows of text."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wxb.errors import DataError, check_resources

_SAMPLE = 50_000


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Reading(NamedTuple):
    """One way to read a file. A text table has one for each delimiter that it might use."""

    start: list[Row]
    whole: Callable[[], list[Row]]


def readings(file: Path, scratch: Callable[[], Path]) -> list[Reading]:
    if file.suffix.lower() == ".parquet":
        rows = _as_rows(list(_parquet_records(file, scratch)))
    elif file.suffix.lower() in (".json", ".jsonl"):
        rows = _as_rows(_json_records(file))
    else:
        text = text_of(file)
        starts = {each: split(file, text[:_SAMPLE], each) for each in ",;\t| "}
        if len({len(row.cells) for row in starts[" "][:-1]}) > 1:  # Prose, or names with spaces.
            del starts[" "]
        return [
            Reading(start, lambda each=each: split(file, text, each))  # type: ignore[misc]
            for each, start in starts.items()
        ]
    return [Reading(rows[:1000], lambda: rows)]


def text_of(file: Path, most: int = -1) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(most)
        if "\0" in text:
            raise UnicodeError("it has NUL bytes")
    except UnicodeError as error:
        message = f"{file.name} is not UTF-8 text ({error}). Save it as 'CSV UTF-8'."
        raise DataError(message) from error
    return text


def split(file: Path, text: str, delimiter: str) -> list[Row]:
    """The rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise DataError(f"{file.name}, line {reader.line_num}, is not CSV: {error}.") from error
    return [row for row in rows if any(row.cells)]


def _json_records(file: Path) -> list[Any]:
    text = text_of(file)
    try:
        if file.suffix.lower() == ".jsonl":
            return [json.loads(line) for line in text.split("\n") if line.strip()]
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file.name} is not JSON: {error}.") from error
    if isinstance(content, dict):
        return [{"file": name, "label": label} for name, label in content.items()]
    return content if isinstance(content, list) else []


def _parquet_records(file: Path, scratch: Callable[[], Path]) -> Iterator[dict[str, Any]]:
    """Embedded images go to temporary files, and numbered classes get their names."""
    try:
        import pyarrow.parquet
    except ImportError as error:
        message = f"Reading {file.name} needs pyarrow. In wxb's folder: pip install '.[parquet]'."
        raise DataError(message, "missing_dependency") from error
    folder = scratch() / "embedded" / file.parent.name / file.name
    try:
        with pyarrow.parquet.ParquetFile(file) as table:
            described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = described.get("info", {}).get("features", {})
            names = {
                key: dict(enumerate(f["names"])) for key, f in features.items() if "names" in f
            }
            records = (record for batch in table.iter_batches(64) for record in batch.to_pylist())
            for number, record in enumerate(records):
                for key, value in record.items():
                    image = value if isinstance(value, dict) else {"bytes": value}
                    if isinstance(image.get("bytes"), bytes):
                        name = Path(image.get("path") or "image").name[-60:]
                        path = folder / f"{number}.{list(record).index(key)}-{name}"
                        folder.mkdir(parents=True, exist_ok=True)
                        path.write_bytes(image["bytes"])
                        record[key] = str(path)
                    elif key in names and isinstance(value, int):
                        record[key] = names[key].get(value)  # −1 stands for no label.
                yield record
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        check_resources(error)
        raise DataError(f"{file.name} is cut short, damaged or not Parquet ({error}).") from error


def _as_rows(records: list[Any]) -> list[Row]:
    """Headings, and a row for each record. Several different values stay a list, in JSON."""
    flat: list[dict[str, list[str]]] = [{} for _ in records]
    for cells, record in zip(flat, records, strict=True):
        for heading, value in _leaves(record if isinstance(record, dict) else {}, ""):
            if value not in cells.setdefault(heading, []):
                cells[heading].append(value)
    headings = list({heading: None for cells in flat for heading in cells})

    def cell(values: list[str]) -> str:
        return json.dumps(values) if len(values) > 1 else "".join(values)

    body = (Row(n, [cell(cells.get(h, [])) for h in headings]) for n, cells in enumerate(flat, 1))
    return [Row(0, headings), *body]


def _leaves(value: Any, heading: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{heading}.{key}" if heading else key)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, heading)
    else:
        yield heading, "" if value is None else str(value).strip()
