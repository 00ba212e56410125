"""Reads an index that is a table: CSV or TSV as spreadsheets save it, or Parquet."""

from __future__ import annotations

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from pytest_tir.core.errors import UsageError
from pytest_tir.core.files import read_limited
from pytest_tir.data.records import field_name

PARQUET_ADVICE = "Reading Parquet needs the extra pytest-tir[parquet], which installs pyarrow."
_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 20
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:[. ]\d{3})+),\d+(?:\s?[^\d\s,;][^\d,;]*)?")
_THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}(?!\d)")
_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+")
_ACCOUNTING_NEGATIVE = re.compile(r"\((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?\)|\d[\d,.]*-")
_SCIENTIFIC = re.compile(r"-?\d[.,]\d+E([-+]\d\d)")
# From this exponent on, a spreadsheet saves a number such as a barcode without its last digits.
_ROUNDED_EXPONENT = 11
_FORMULA_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")


def read_spreadsheet(path: Path, max_megabytes: int) -> dict[str, dict[str, Any]]:
    """The records by their place, such as "row 2". Cells that hold a list or an object are parsed."""
    data = read_limited(path, max_megabytes)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f'{path}, line {line}: the text is not UTF-8. Save the file as "CSV UTF-8".') from None
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter = _find_header(path, lines)
    (_, header), *rows = _rows(path, lines, start, delimiter)
    names = [field_name(cell) for cell in header]
    # Some programs end every row with a delimiter. A row that is longer than the others has been split wrongly.
    widest = max(len(header), min((len(cells) for _, cells in rows), default=0))
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UsageError(f"{path} has two columns named {repeated[0]!r}.")
    while not names[-1]:
        names.pop()
    records = {}
    for number, cells in rows:
        if any(cells[len(names) :]) or not max(names.index("prompt"), names.index("id")) < len(cells) <= widest:
            raise UsageError(
                f"{path}: row {number} does not fit the {len(names)} columns of the header. "
                f"A cell that holds {delimiter!r} needs double quotes around it."
            )
        if [field_name(cell) for cell in cells[: len(names)]] != names:  # joined files repeat the header
            filled = ((name, cell) for name, cell in zip(names, cells, strict=False) if name and cell)
            records[f"row {number}"] = {name: _as_it_looks(name, cell) for name, cell in filled}
    # Spreadsheets save with semicolons where numbers have a decimal comma.
    commas = [record["answer"] for record in records.values() if _DECIMAL_COMMA.fullmatch(record.get("answer", ""))]
    doubts_commas = delimiter == ";" and not all(map(_THOUSANDS_COMMA.match, commas))
    for place, record in records.items():
        try:
            _parse_cells(record, doubts_commas)
        except ValueError as error:
            raise UsageError(f"{path}: {place} {error}.") from None
    return records


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The header's line and its delimiter. A title, or Excel's "sep=" line, may stand above it."""
    for position, line in enumerate(lines[: _MOST_LINES_ABOVE_HEADER + 1]):
        for delimiter in _DELIMITERS:
            if {"id", "prompt"} <= {field_name(cell.strip().strip('"')) for cell in line.split(delimiter)}:
                return position, delimiter
    raise UsageError(f"{path} has no header row with the columns id, task, prompt, answer and images.")


def _rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, numbered as a spreadsheet shows them."""
    number = start
    try:
        for cells in csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True):
            number += 1
            if any(stripped := [cell.strip() for cell in cells]):
                yield number, stripped
    except csv.Error as error:
        raise UsageError(f"{path}: row {number + 1} has a misplaced quote or too long a cell ({error}).") from None


def _as_it_looks(name: str, cell: str) -> str:
    """Without the differences that a spreadsheet does not show. A file's name must keep them."""
    if name.startswith("image"):
        return cell
    if name == "answer":
        cell = re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3}\b)", "", cell)  # between thousands
    return re.sub("[\xa0\u202f]", " ", unicodedata.normalize("NFC", cell))


def _parse_cells(record: dict[str, Any], doubts_commas: bool) -> None:
    """Raises ValueError with the rest of a sentence that starts with the row's name."""
    for name in ("id", "prompt", "answer", "answers"):
        cell = record.get(name, "")
        scientific = _SCIENTIFIC.fullmatch(cell)
        if _FORMULA_ERROR.fullmatch(cell) or (scientific and int(scientific[1]) >= _ROUNDED_EXPONENT):
            raise ValueError(f"has {cell!r} for {name!r}, so the spreadsheet lost the value. Enter it again as text")
    if _ACCOUNTING_NEGATIVE.fullmatch(record.get("answer", "")) and record.get("scorer", "number").lower() == "number":
        raise ValueError(
            f"has the answer {record['answer']!r}. Write a minus sign first, or for text use the scorer exact"
        )
    for name in record.keys() & {"answer", "tolerance"}:
        if _SCIENTIFIC.fullmatch(record[name]):
            record[name] = f"{Decimal(record[name].replace(',', '.')).normalize():f}"
        elif name == "answer" and doubts_commas:
            record[name] = _with_decimal_point(record[name], record.get("scorer", "").lower(), "tolerance" in record)
    for name in ("answer", "answers", "images", "meta_data", "metadata"):
        record[name] = _json_or_text(record[name], name) if name in record else None
    if isinstance(record["answers"], str):
        record["answers"] = _alternatives(record["answers"])
    if isinstance(record["images"], str):
        # A file's name may hold a comma, so one separates only after a suffix.
        record["images"] = re.split(r"[|;\n]|(?:(?<=\.\w{3})|(?<=\.\w{4})),", record["images"])


def _with_decimal_point(answer: str, scorer: str, has_tolerance: bool) -> str:
    """For a file that may write 3.5 as "3,5", which could also be a list. Raises ValueError unless the row tells."""
    is_number = has_tolerance or scorer == "number"
    if not (_DECIMAL_COMMA.fullmatch(answer) or _THOUSANDS_POINT.fullmatch(answer)) or (scorer and not is_number):
        return answer
    if is_number and "," in answer and not _THOUSANDS_COMMA.match(answer):
        return re.sub(r"[. ](?=\d{3})", "", answer).replace(",", ".")
    raise ValueError(
        f"has the answer {answer!r}, whose comma or point may be a decimal sign or a separator. Write all numbers "
        "with a decimal point and no separators, and lists with a space after each comma"
    )


def _json_or_text(cell: str, name: str) -> Any:
    """A reference such as [1.50, 2] stays text, so that it keeps its spelling."""
    if not cell.startswith(("[", "{")) or (name == "answer" and not re.match(r'\[\s*"', cell)):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        if name in ("answer", "metadata") or (name != "meta_data" and not re.match(r"\[\s*['\"“]", cell)):
            return cell
        raise ValueError(f'has a cell {name!r} that is not valid JSON, whose texts are in straight " quotes') from None


def _alternatives(cell: str) -> list[str]:
    items = re.split(r"[|\n]" if re.search(r"[|\n]", cell) else ";", cell)
    if len(items) == 1 and re.search(r",(?!\d{3}(?!\d))", cell):
        raise ValueError(f"has the answers {cell!r}, which may be one or several. Put a | after each")
    return items


def read_parquet(path: Path, max_megabytes: int) -> list[dict[str, Any]]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"{path.name} is Parquet. {PARQUET_ADVICE}") from None
    records, unpacked_bytes = [], 0
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_limited(path, max_megabytes)))
        for batch in file.iter_batches(1024):
            if (unpacked_bytes := unpacked_bytes + batch.nbytes) > max_megabytes * 10**6:
                raise UsageError(f"{path} unpacks to more than the limit of {max_megabytes} MB.")
            records += batch.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UsageError(f"{path} can't be read as Parquet: {error}") from None
    return [_from_columns(record) for record in records]


def _from_columns(record: dict[str, Any]) -> dict[str, Any]:
    """Parquet has no free-form object: writers store JSON text, or give every row every key."""
    for name, value in record.items():
        if field_name(name) in ("meta_data", "metadata"):
            if isinstance(value, dict):
                record[name] = {key: item for key, item in value.items() if item is not None}
            elif isinstance(value, str):
                record[name] = _json_or_text(value, "metadata")
    return record
