"""Reads the JSON that `irtt client -o` writes."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from netconfig.shared.units import MILLISECOND
from netconfig.tools.files import Padding
from netconfig.tools.statistics.samples import (
    MAX_DELAY_MS,
    MAX_PROBES,
    Measurement,
    UnreadableError,
    check_count,
    measured_shares,
)

MAX_JSON_MIB = 512

_REMEDY = "give the file as 'irtt client -o FILE' wrote it"


class _Trip(NamedTuple):
    lost: str
    rtt_ms: float
    out_ms: float
    back_ms: float


def read_irtt(texts: Iterable[str], path: str, interval_ms: float | None) -> Measurement:
    document = _parse(texts, path)
    trips = _member(document, "round_trips")
    if not isinstance(trips, list):
        raise UnreadableError(f"it is JSON, but has no list 'round_trips': {_REMEDY}")
    check_count(len(trips))
    for index, trip in enumerate(trips):
        if not isinstance(trip, _Trip) or trip.lost not in ("false", "true", "true_up", "true_down"):
            raise UnreadableError(f"round trip {index} does not say whether it was 'lost': {_REMEDY}")
        if trip.lost == "false" and not 0 <= trip.rtt_ms <= MAX_DELAY_MS:
            raise UnreadableError(f"round trip {index} has no 'rtt' from 0 to an hour, in nanoseconds: {_REMEDY}")
    fates = [trip.lost for trip in trips]
    delays = np.array([trip[1:] if trip.lost == "false" else (math.nan,) * 3 for trip in trips]).reshape(-1, 3)
    stamped = delays[np.isfinite(delays).all(axis=1)]
    outward = measured_shares(stamped[:, 1], stamped[:, 2], fates.count("true_up"), fates.count("true_down"))
    stated_ms = _number(document, "config", "params", "interval") / MILLISECOND
    duplicates = _number(document, "stats", "duplicates")
    return Measurement(
        delays[:, 0].copy(),
        format="irtt JSON",
        duplicates=int(min(duplicates, MAX_PROBES)) if duplicates > 0 else 0,
        interval_ms=interval_ms or (stated_ms if stated_ms > 0 else None),
        outward=outward,
    )


def _parse(texts: Iterable[str], path: str) -> object:
    text, padding = bytearray(), Padding(path)
    for part in texts:
        padding.note(0, len(part), part.count('"lost"'))
        text += part.encode()
        if len(text) > MAX_JSON_MIB << 20:
            raise UnreadableError(f"it has more than the limit of {MAX_JSON_MIB} MiB of JSON: measure for less time")
    try:
        return json.loads(text, object_hook=_condense, parse_int=float)
    except json.JSONDecodeError as error:
        raise UnreadableError(f"it is not valid JSON ({error.msg}): {_REMEDY}", error.lineno) from None
    except RecursionError:
        raise UnreadableError(f"its JSON is nested too deeply: {_REMEDY}") from None


def _condense(fields: dict[str, Any]) -> object:
    """Reduce a round trip to its figures. Its dozen objects would take kilobytes if they were kept."""
    if "lost" not in fields:
        return fields
    delays = (_number(fields, "delay", name) / MILLISECOND for name in ("rtt", "send", "receive"))
    return _Trip(str(fields["lost"]).lower(), *delays)


def _member(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _number(value: object, *path: str) -> float:
    found = _member(value, *path)
    return found if isinstance(found, float) and abs(found) < 1e20 else math.nan
