"""Recognises a trace's format by its content, and hands it to that format's reader."""

import re
import shlex
from collections.abc import Iterator
from itertools import chain

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.text import decode_stream, is_utf16
from netconfig.tools import pcapng
from netconfig.tools.files import MAX_BYTES, Batch, open_chunks, split_lines, starting_at
from netconfig.tools.tables.cells import Line, is_blank
from netconfig.tools.traces import action_files, actions, engine_text, json_rows, states, table_layout
from netconfig.tools.traces.hints import Hints, Source
from netconfig.tools.traces.recording import Recording
from netconfig.tools.traces.trace import ENGINE_FORMAT, Trace

__all__ = ["Hints", "Recording", "Trace", "read_trace"]

MAX_CONTENT_BYTES = 32 * 2**20
# A small zipped upload could otherwise hold minutes of work in blank lines.
MAX_CONTENT_LINES = 20_000_000

_SAMPLE_LINES = 300
_PACKED = "it is an archive or a workbook: unpack it, or save the sheet as CSV. Only gzip is read as it is"
_PCAP = "it is a packet capture, which no link can play: give a table of its rates or delays"
_FOREIGN = {
    (b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY", b"\xd0\xcf\x11\xe0", b"\x1f\x8b\x08\x00"): _PACKED,
    (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1"): _PCAP,
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# A reply has its TTL beside an equals sign in every language, and after any time stamp.
_PING = re.compile(r"^(?:PING6?[ (]|Pinging |Reply from )|[0-9] bytes from |icmp_seq=| (?:ttl|TTL)=[0-9]", re.MULTILINE)
_LENS = re.compile(r"^\W*timestamp\W+rtt\W+uplink\W+downlink\W*$", re.MULTILINE | re.IGNORECASE)
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[\[\]{]|$))')


def read_trace(path: str, hints: Hints | None = None, *, content: bytes | None = None) -> Trace:
    """Read a trace in any format. With `content`, `path` is only a name for messages, and no file is opened.

    For a file that is a measurement or a capture, the error's details["holds"] says so.
    """
    source = Source(path, hints or Hints(), is_named=content is None)
    with open_chunks(path, content=content, max_bytes=MAX_BYTES if content is None else MAX_CONTENT_BYTES) as rest:
        head = next(rest, b"")
        chunks = chain([head], rest)
        if source.hints.format == "rpltrc" or source.hints.byte_order:
            return action_files.read_binary(source, chunks, actions.find_byte_order(head))
        if head.startswith(pcapng.MAGIC) and head[8:12] in (b"\x4d\x3c\x2b\x1a", b"\x1a\x2b\x3c\x4d"):
            raise _other_tool(source, "capture", "a packet capture", "draw it", "plot {} -o capture.png")
        for starts, problem in _FOREIGN.items():
            if head.startswith(starts):
                raise source.refusal(problem)
        if not source.hints.format and may_be_binary(head):
            if order := actions.find_byte_order(head):
                return action_files.read_binary(source, chunks, order)
            if len(_CONTROL.findall(head)) * 20 > len(head):
                command = source.command({"--from": "rpltrc"})
                problem = "it is neither UTF-8 text nor likely to be RplTrc's actions"
                raise source.refusal(f"{problem}: save it as UTF-8, or if it is RplTrc's, run: {command}")
        return _read_text(source, decode_stream(chunks))


def may_be_binary(head: bytes) -> bool:
    # The top bytes of actions with delays below 16 s. No text has these all along, whatever its first bytes are.
    tops = set(head[3::4])
    if tops <= {0x00, 0x40, 0x80} and 0x40 in tops:
        return True
    return not is_utf16(head) and _CONTROL.search(head) is not None


def _read_text(source: Source, texts: Iterator[str]) -> Trace:
    wanted, head = source.hints.format, next(texts)
    texts = chain([head], texts)
    is_json = not wanted and _JSON.match(head) is not None
    if wanted == "engine" or (is_json and f'"{ENGINE_FORMAT}"' in head):
        return engine_text.read(source, texts)
    if is_json and ('"irtt"' in head or '"round_trips"' in head):
        raise _other_tool(source, "measurement", "irtt's output", "make a profile of it", "fit {}")
    if wanted == "json" or is_json:
        return json_rows.read(source, texts)

    sample, batches = _take_sample(source, _limited(source, split_lines(texts, source.path)))
    lines = [(number, line) for number, line in sample if not is_blank(line)]
    if not lines:
        raise source.refusal("it is empty, or has only comments: give a file with a trace in it")
    if wanted == "states" or (not wanted and states.is_states([line for _, line in lines])):
        return Trace("states", *states.read(source, lines, batches), notes=source.notes, path=source.path)
    start_text = "\n".join(line for _, line in lines)
    if not wanted and _PING.search(start_text):
        raise _other_tool(source, "measurement", "ping's output", "make a profile of it", "fit {}")
    if not (wanted or source.hints.columns) and _LENS.search(start_text):
        raise _other_tool(source, "measurement", "LENS's CSV of irtt's output", "make a profile of it", "fit {}")
    if wanted in (None, "actions") and (start := _find_actions(source, lines)):
        return action_files.read_text(source, starting_at(batches, start))
    return table_layout.read(source, sample, batches)


def _limited(source: Source, batches: Iterator[Batch]) -> Iterator[Batch]:
    for first, lines in batches:
        if not source.is_named and first + len(lines) - 1 > MAX_CONTENT_LINES:
            raise source.refusal(f"it has more than an upload's limit of {MAX_CONTENT_LINES} lines: shorten it")
        yield first, lines


def _take_sample(source: Source, batches: Iterator[Batch]) -> tuple[list[Line], Iterator[Batch]]:
    """Return the first lines with data, the comment before them, and the batches as they were."""
    sample: list[Line] = []
    comment: list[Line] = []
    taken, size = [], 0
    for first, lines in batches:
        taken.append((first, lines))
        for number, line in enumerate(lines, first):
            if not is_blank(line):
                sample.append((number, line))
                if len(sample) == _SAMPLE_LINES:
                    return comment + sample, chain(taken, batches)
            elif not sample and "#" in line:
                comment = [*comment[-4:], (number, line)]
        size += sum(map(len, lines)) + len(lines)
        if size > states.MAX_TEXT_BYTES:
            if not sample:
                raise source.refusal("its first MiB has only comments and blank lines: remove them")
            break
    return comment + sample, chain(taken, batches)


def _find_actions(source: Source, lines: list[Line]) -> int | None:
    """Return the line at which actions as text start, after any title."""
    texts = [line for _, line in lines]
    # A table of actions or of delays may hold the word drop, too.
    is_table = re.search(r"(?i)\baction\b", "\n".join(texts[:4])) and re.search(r"[,;\t|]", texts[-1])
    found = [at for at, text in enumerate(texts) if action_files.is_action(text)]
    if is_table or not found or found[0] > 3 or 2 * len(found) < len(texts) - found[0]:
        return lines[0][0] if source.hints.format else None
    # A mistyped action is no title.
    if any(re.search(r"^\W*(?:[0-9]\S*|d\w+)$|^\W*\w+ +[-0-9.,]+ ?\w?s?$", text.lower()) for text in texts[: found[0]]):
        return lines[0][0]
    source.notes += (f"{quote(text)} is skipped as a title" for text in texts[: found[0]])
    return lines[found[0]][0]


def _other_tool(source: Source, holds: str, what: str, purpose: str, command: str) -> InvalidInputError:
    name = shlex.quote(source.path) if source.path.isprintable() and len(source.path) <= 300 else "FILE"
    error = source.refusal(f"it is {what}, and not a trace: to {purpose}, run: netconfig {command.format(name)}")
    error.details["holds"] = holds
    return error
