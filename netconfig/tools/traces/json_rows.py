"""Streams a JSON list of flat objects, such as Sabre's bandwidth logs, as the rows of a table."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from netconfig.shared.errors import quote
from netconfig.tools.files import Padding
from netconfig.tools.tables.cells import Dialect
from netconfig.tools.tables.columns import read_header
from netconfig.tools.traces.hints import MAX_COLUMNS, TOO_WIDE, Source, parse_columns
from netconfig.tools.traces.table import Rows, Table, read_series
from netconfig.tools.traces.trace import Trace

FORMAT = "JSON time series"
MAX_ROW_CHARACTERS = 65536

_ROWS_AT_ONCE = 2048
_PUNCTUATION = re.compile(r"[\s,\[\]]*")
_EXAMPLE = '[{"duration_ms": 1000, "bandwidth_kbps": 500}, ...]'


def read(source: Source, texts: Iterable[str]) -> Trace:
    source.allow_only(FORMAT, "--columns", "--step", "--decimal")
    objects = _objects(source, texts)
    if (first := next(objects, None)) is None:
        raise source.refusal(f"the list is empty: write {_EXAMPLE}")
    line, keys = first[0], list(first[1])
    if len(keys) > MAX_COLUMNS:
        raise source.refusal(TOO_WIDE, line)
    columns = parse_columns(source.hints.columns) if source.hints.columns else read_header(keys)
    if all(column.quantity == "skip" for column in columns):
        raise source.refusal(f"this JSON is no trace: write a list such as {_EXAMPLE}", line)
    used = {key for key, column in zip(keys, columns, strict=False) if column.quantity != "skip"}
    rows = _rows(source, chain([first], objects), keys, used)
    return read_series(source, Table(columns, line, len(keys), Dialect(), rows), FORMAT)


def _rows(source: Source, objects: Iterator[tuple[int, Any]], keys: list[str], used: set[str]) -> Iterator[Rows]:
    known = set(keys)
    while some := list(islice(objects, _ROWS_AT_ONCE)):
        for line, fields in some:
            if fields.keys() == known:
                continue
            if missing := used - fields.keys():
                raise source.refusal(f"this row lacks {quote(min(missing))}, which the first has: add it", line)
            if extra := [each for each in read_header(sorted(fields.keys() - known)) if each.quantity != "skip"]:
                raise source.refusal(f"the first row lacks {quote(extra[0].name)}: give it in every row", line)
        yield [line for line, _ in some], [[_cell(fields.get(key)) for key in keys] for _, fields in some]


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return "[...]" if isinstance(value, (list, dict)) else json.dumps(value)


def _objects(source: Source, texts: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Numbers stay text, so that they are read as a table's are. Objects without a list, one to a line, will do."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    text, line, depth = "", 1, 0
    padding = Padding(source.path)
    for part in chain(texts, [None]):
        text, at = text + (part or ""), 0
        padding.note(0, len(part or ""), text.count("}"))
        while between := _PUNCTUATION.match(text, at):
            at, line = between.end(), line + between[0].count("\n")
            depth += between[0].count("[") - between[0].count("]")
            if at == len(text):
                break
            if text[at] != "{":
                raise source.refusal(f"{quote(text[at : at + 20])} is not an object: write {_EXAMPLE}", line)
            try:
                fields, end = decoder.raw_decode(text, at)
            except json.JSONDecodeError as error:
                if part is not None and len(text) - at <= MAX_ROW_CHARACTERS:
                    break
                line += text.count("\n", at, error.pos)
                if error.pos - at > MAX_ROW_CHARACTERS:
                    problem = f"a row is longer than the limit of {MAX_ROW_CHARACTERS} characters: write {_EXAMPLE}"
                    raise source.refusal(problem, line) from None
                raise source.refusal(f"it is not valid JSON ({error.msg}): correct it", line) from None
            except RecursionError:
                raise source.refusal(f"it is nested too deeply: write {_EXAMPLE}", line) from None
            yield line, fields
            at, line = end, line + text.count("\n", at, end)
        text = text[at:]
    if depth:
        raise source.refusal("the list's brackets do not match, as in a file cut short: copy it again", line)
