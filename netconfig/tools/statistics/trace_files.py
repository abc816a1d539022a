"""Writes a generated trace: as RplTrc's per-packet actions, in binary or as text, or as a time series."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from netconfig.tools.statistics.generate import Generated
from netconfig.tools.traces.actions import DELAY_BITS, MAX_MICROSECONDS

MAX_ACTION_DELAY_MS = MAX_MICROSECONDS / 1000

_DROP, _NORMAL, _DUPLICATE = range(3)
_LINES = np.array([b"drop\n", b"delay %.3fms\n", b"duplicate %.3fms\n"], dtype=object)
_CHUNK = 1 << 16


def binary_chunks(trace: Generated) -> Iterator[bytes]:
    for actions, delays_us in _entries(trace):
        yield (actions << DELAY_BITS | delays_us).astype("<u4").tobytes()


def text_chunks(trace: Generated) -> Iterator[bytes]:
    for actions, delays_us in _entries(trace):
        yield b"".join(_LINES[actions].tolist()) % tuple((delays_us[actions != _DROP] / 1000).tolist())


def series_chunks(trace: Generated, column: str, step_us: int) -> Iterator[bytes]:
    yield f"time_s,{column}\n".encode()
    row = b"%%.%df,%%.%df\n" % (6 if step_us % 1000 else 3, 3 if column == "delay_ms" else 6)
    for start in range(0, len(trace.values), _CHUNK):
        values = trace.values[start : start + _CHUNK]
        times_s = np.arange(start, start + len(values)) * step_us / 1e6
        yield row * len(values) % tuple(np.column_stack((times_s, values)).ravel().tolist())


def _entries(trace: Generated) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """Give the actions and their delays. A duplicate is followed by a normal entry for its copy, with its delay."""
    for start in range(0, len(trace.values), _CHUNK):
        part = slice(start, start + _CHUNK)
        lost, duplicated = trace.lost[part], trace.duplicated[part]
        copies = 1 + duplicated
        actions = np.repeat(np.where(lost, _DROP, _NORMAL), copies)
        actions[np.cumsum(copies)[duplicated] - 2] = _DUPLICATE
        yield actions, np.repeat(np.where(lost, 0, np.rint(trace.values[part] * 1000)).astype(np.int64), copies)
