"""Reads the engine's own description of a recorded trace, with the recordings that lie beside it."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from netconfig.tools.files import open_chunks
from netconfig.tools.tables.columns import SIDES
from netconfig.tools.traces import series
from netconfig.tools.traces.hints import Source
from netconfig.tools.traces.recording import EntryError, Recording, Side
from netconfig.tools.traces.trace import ENGINE_FORMAT, ENGINE_VERSION, RECORDED_KINDS, Trace, recorded

FORMAT = "the engine's description of a trace"
MAX_CHARACTERS = 65536

_REMEDY = "write it again with 'netconfig trace convert FILE OUT.json'"
_NULLABLE = ("rate_bps", "delay_ns", "loss")


def read(source: Source, texts: Iterable[str]) -> Trace:
    source.allow_only(FORMAT)
    document = _parse(source, texts)
    if not isinstance(document, dict) or document.get("format") != ENGINE_FORMAT:
        raise source.refusal(f"it is not {FORMAT}: {_REMEDY}")
    if document.get("version") != ENGINE_VERSION:
        raise source.refusal(f"its version is not {ENGINE_VERSION}, which this release reads: {_REMEDY}")
    kind, given = document.get("kind"), document.get("sides")
    if not isinstance(kind, str) or kind not in RECORDED_KINDS:
        raise source.refusal(f"its kind is none of {', '.join(RECORDED_KINDS)}: {_REMEDY}")
    if not isinstance(given, dict) or set(given) not in ({"both"}, set(SIDES)):
        raise source.refusal(f"its sides are neither both, nor downlink and uplink: {_REMEDY}")
    sides = {name: _side(source, name, given[name]) for name in sorted(given)}
    paths = {side: os.path.join(os.path.dirname(source.path), side.sha256) for side in sides.values()}
    if source.is_named and any(map(os.path.lexists, paths.values())):
        return recorded(kind, FORMAT, sides, [_load(source, kind, *each) for each in paths.items()], [])
    return recorded(kind, FORMAT, sides, [], ["its recordings are not beside it, so only their means are known"])


def _parse(source: Source, texts: Iterable[str]) -> Any:
    text = ""
    for part in texts:
        if len(text := text + part) > MAX_CHARACTERS:
            raise source.refusal(f"it is longer than the limit of {MAX_CHARACTERS} characters: {_REMEDY}")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise source.refusal(f"it is not valid JSON: {_REMEDY}", getattr(error, "lineno", None)) from None


def _side(source: Source, name: str, fields: Any) -> Side:
    if not isinstance(fields, dict) or set(fields) != set(Side._fields):
        raise source.refusal(f"side {name} does not have just {', '.join(Side._fields)}: {_REMEDY}")
    for key, value in fields.items():
        if key == "sha256":
            is_good = isinstance(value, str) and re.fullmatch("[0-9a-f]{64}", value) is not None
        elif key == "loss":
            is_good = type(value) in (int, float) and 0 <= value <= 1
        else:
            is_good = type(value) is int and (key == "entries") <= value < 2**64
        if not is_good and not (value is None and key in _NULLABLE):
            raise source.refusal(f"side {name} has a bad {key}: {_REMEDY}")
    return Side(**fields)


def _load(source: Source, kind: str, side: Side, path: str) -> Recording:
    module = RECORDED_KINDS[kind]
    builder = series.Builder(series.quantities_of(side)) if kind == "series" else module.Builder()
    name = f"its recording {side.sha256[:12]}..."
    if not os.path.isfile(path):
        raise source.refusal(f"{name} is not beside it: copy that file too")
    try:
        with open_chunks(path) as chunks:
            for chunk in chunks:
                if len(chunk) % module.ENTRY_BYTES:
                    raise EntryError("cut short")
                builder.add_bytes(chunk)
        found = builder.finish()
    except EntryError:
        raise source.refusal(f"{name} is damaged: {_REMEDY}") from None
    if (found.sha256, found.entries, found.length_ns) != (side.sha256, side.entries, side.length_ns):
        raise source.refusal(f"{name} is not the one described: {_REMEDY}")
    return builder.recording
