"""Tells a measurement's format from its content, and reads it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from netconfig.shared.text import decode_stream
from netconfig.tools.files import numbered, open_chunks, refusal, split_lines
from netconfig.tools.statistics.column import ColumnHints, read_column
from netconfig.tools.statistics.irtt import read_irtt
from netconfig.tools.statistics.ping import is_ping_line, read_ping
from netconfig.tools.statistics.samples import MAX_PROBES, Measurement, UnreadableError
from netconfig.tools.traces import action_files, actions
from netconfig.tools.traces.reading import may_be_binary, read_trace

__all__ = ["ColumnHints", "Measurement", "read_measurement"]

MAX_BYTES = 2**30

_LINES_TO_RECOGNISE = 200


def read_measurement(
    path: str | os.PathLike[str], hints: ColumnHints | None = None, *, interval_ms: float | None = None
) -> Measurement:
    """Read a file, or `-` for standard input. `interval_ms` is the time between probes, in place of the file's."""
    name = os.fspath(path)
    try:
        with open_chunks(name, max_bytes=MAX_BYTES) as chunks:
            head, hints = next(chunks, b""), hints or ColumnHints()
            # The trace's reader opens it anew, which a pipe does not allow.
            if os.path.isfile(name) and not hints.column and _holds_actions(head):
                measurement = _read_actions(name, interval_ms)
            else:
                measurement = _read(decode_stream(chain([head], chunks)), name, hints, interval_ms)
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


def _holds_actions(head: bytes) -> bool:
    if may_be_binary(head):
        # A few words of anything can look like actions.
        return len(head) > 16 * actions.ENTRY_BYTES and actions.find_byte_order(head) is not None
    return action_files.is_action(next(decode_stream([head])).lstrip().partition("\n")[0].strip())


def _read_actions(path: str, interval_ms: float | None) -> Measurement:
    trace = read_trace(path)
    if trace.kind != "actions" or trace.sides["both"].entries > MAX_PROBES:
        raise UnreadableError(f"it is a trace, of which up to {MAX_PROBES} actions can be fitted: give those")
    (recording,) = trace.recordings.values()
    words = np.frombuffer(b"".join(recording.chunks()), "<u4")
    # A duplicate is followed by a word for its copy.
    packets = words[words < actions.DUPLICATE]
    delays_ms = np.where(packets < actions.NORMAL, np.nan, (packets & actions.MAX_MICROSECONDS) / 1000)
    duplicates = len(words) - len(packets)
    return Measurement(delays_ms, format="actions", duplicates=duplicates, interval_ms=interval_ms, one_way=True)
