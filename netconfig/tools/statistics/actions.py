"""A trace of per-packet actions, taken as a measurement."""

from __future__ import annotations

import numpy as np

from netconfig.tools.statistics.samples import MAX_PROBES, Measurement, UnreadableError
from netconfig.tools.traces import action_files, actions
from netconfig.tools.traces.reading import may_be_binary, read_trace


def holds_actions(head: bytes) -> bool:
    if may_be_binary(head):
        # A few words of anything can look like actions.
        return len(head) > 16 * actions.ENTRY_BYTES and actions.find_byte_order(head) is not None
    return action_files.is_action(head.lstrip().partition(b"\n")[0].decode("utf-8-sig", "replace").strip())


def read_actions(path: str, interval_ms: float | None) -> Measurement:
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
