"""Tells a measurement's format from its content, and reads it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from netconfig.tools.statistics.actions import holds_actions, read_actions
from netconfig.tools.statistics.column import ColumnHints, read_column
from netconfig.tools.statistics.irtt import read_irtt
from netconfig.tools.statistics.ping import is_ping_line, read_ping
from netconfig.tools.statistics.samples import Measurement, UnreadableError
from netconfig.tools.traces.lines import decode, numbered, open_chunks, refusal, split_lines

__all__ = ["ColumnHints", "Measurement", "read_measurement"]

MAX_BYTES = 2**30

_LINES_TO_RECOGNISE = 200


def read_measurement(
    path: str | os.PathLike[str], hints: ColumnHints | None = None, *, interval_ms: float | None = None
) -> Measurement:
    """`-` is standard input. `interval_ms` is the time between probes, in place of what the file says."""
    name = os.fspath(path)
    try:
        with open_chunks(name, max_bytes=MAX_BYTES) as chunks:
            head, hints = next(chunks, b""), hints or ColumnHints()
            # The trace's reader opens it anew, which a pipe does not allow.
            if os.path.isfile(name) and not hints.column and holds_actions(head):
                measurement = read_actions(name, interval_ms)
            else:
                measurement = _read(decode(chain([head], chunks)), name, hints, interval_ms)
        if not measurement.sent:
            raise UnreadableError("it lists no probe: measure for longer")
    except UnreadableError as error:
        raise refusal(name, str(error), error.line) from None
    return replace(measurement, name="standard input" if name == "-" else os.path.basename(name))


def _read(texts: Iterator[str], name: str, hints: ColumnHints, interval_ms: float | None) -> Measurement:
    head = next(texts, "")
    texts = chain([head], texts)
    if head.lstrip().startswith("{"):
        _refuse_hints(hints, "irtt's JSON")
        return read_irtt(texts, name, interval_ms)
    lines = numbered(split_lines(texts, name))
    first = list(islice(lines, _LINES_TO_RECOGNISE))
    if any(is_ping_line(text) for _, text in first):
        _refuse_hints(hints, "ping's output")
        return read_ping(chain(first, lines), name, interval_ms)
    return read_column(chain(first, lines), name, hints, interval_ms)


def _refuse_hints(hints: ColumnHints, kind: str) -> None:
    if hints.column or hints.unit or hints.decimal or hints.one_way:
        raise UnreadableError(f"it is {kind}, and no table: leave out --column, --unit, --decimal and --one-way")
