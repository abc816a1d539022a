"""Reads action traces: RplTrc's binary format, and the same as text."""

import re
from collections.abc import Iterable

from netconfig.errors import quote
from netconfig.traces import actions
from netconfig.traces.cells import is_blank
from netconfig.traces.lines import Batch
from netconfig.traces.recording import EntryError, pack, unpack
from netconfig.traces.source import Source
from netconfig.traces.trace import Trace, recorded
from netconfig.traces.units import TIMES

BINARY_FORMAT = "RplTrc binary actions"
TEXT_FORMAT = "packet actions as text"
CSV_HEADER = "action,delay_ms"
TOO_LONG = "the delay is outside 0 to 1073 s, which an action can hold: correct it, or its unit"

_ACTION = re.compile(
    r"""[\s"]*(?:drop|(delay|duplicate)[\s",;]+([0-9]{1,20}(?:[.,][0-9]{0,20})?) ?([a-z\u00b5\u03bc]+)?)"""
    r"""[\s",;]*(?:#.*)?"""
)
_CODES = {"delay": actions.NORMAL, "duplicate": actions.DUPLICATE}


def is_action(line: str) -> bool:
    return _ACTION.fullmatch(line.lower()) is not None


def read_binary(source: Source, chunks: Iterable[bytes], likely_order: str | None) -> Trace:
    source.allow_only(BINARY_FORMAT, "--byte-order")
    order = source.hints.byte_order or likely_order or "little"
    if order == "big" and not source.hints.byte_order:
        other = source.command({"--from": "rpltrc", "--byte-order": "little"})
        source.notes.append(f"the words are taken as big-endian, in which order they make sense; if not, run: {other}")
    builder = actions.Builder()
    for chunk in chunks:
        done = builder.recording.size
        if len(chunk) % actions.ENTRY_BYTES:
            problem = f"its {done + len(chunk)} bytes are not a whole number of 4-byte actions"
            raise source.refusal(f"{problem}: copy the file again, as binary")
        try:
            builder.add_bytes(chunk if order == "little" else pack(unpack("I", chunk, order)))
        except EntryError as error:
            entry = done // actions.ENTRY_BYTES + (error.index or 0)
            raise source.refusal(f"entry {entry + 1}, at byte {entry * actions.ENTRY_BYTES}: {error}") from None
    return finish(source, builder, BINARY_FORMAT)


def read_text(source: Source, batches: Iterable[Batch]) -> Trace:
    source.allow_only(TEXT_FORMAT)
    builder = actions.Builder()
    for first, lines in batches:
        numbers, words = [], []
        for number, line in enumerate(lines, first):
            if match := _ACTION.fullmatch(line.lower()):
                numbers.append(number)
                words.append(_word(source, number, *match.groups()) if match[1] else actions.DROP)
            elif not is_blank(line):
                problem = f"{quote(line)} is not an action: write 'delay 12.5ms', 'drop' or 'duplicate 12.5ms'"
                raise source.refusal(problem, number)
        with source.at_lines(numbers):
            builder.add(words)
    return finish(source, builder, TEXT_FORMAT)


def finish(source: Source, builder: actions.Builder, format_name: str) -> Trace:
    with source.at_lines():
        return recorded("actions", format_name, {"both": builder.finish()}, [builder.recording], source.notes)


def _word(source: Source, line: int, action: str, number: str, unit: str | None) -> int:
    if (size := TIMES.get(unit or "ms")) is None:
        raise source.refusal(f"unknown unit {quote(unit or '')}: write us, ms or s", line)
    if "," in number and size < TIMES["ms"]:
        raise source.refusal(f"the comma in {quote(number)} is ambiguous: write a decimal point, or no mark", line)
    if (microseconds := round(float(number.replace(",", ".")) * size / 1000)) > actions.MAX_MICROSECONDS:
        raise source.refusal(TOO_LONG, line)
    return _CODES[action] | microseconds
