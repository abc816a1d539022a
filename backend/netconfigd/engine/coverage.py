"""Turns what the engine says of its hooks and the kernel into gaps in emulation. It has no clock and no I/O."""

from netconfig.shared.record import Json
from netconfigd.model import Gap


class Coverage:
    def __init__(self, last_heard_ms: int) -> None:
        self.problems: list[str] = []
        # When every interface was last known to have the classifier, and the kernel to tell a socket's cgroup.
        self._covered_ms = self._cgroups_ms = last_heard_ms
        self._has_cgroups = True
        self._lost_hook_ms = last_heard_ms

    def note(self, faults: Json, now_ms: int) -> list[Gap]:
        """Take in the faults that the engine reports, and return the gaps that have ended since its last report."""
        ended = []
        lost_ms, regained_ms = faults["lost_hook"] or (0, 0)
        problems = faults["problems"]
        if self.problems and not problems:
            ended.append(Gap(self._covered_ms, now_ms, "interface"))
        elif regained_ms > self._lost_hook_ms and not problems:
            ended.append(Gap(lost_ms, regained_ms + 1, "interface"))
        self._lost_hook_ms = max(self._lost_hook_ms, regained_ms)
        self.problems = problems
        self._has_cgroups = faults["socket_cgroups"]
        if not problems:
            self._covered_ms = now_ms
        if self._has_cgroups:
            self._cgroups_ms = now_ms
        return ended

    def lasting_gaps(self, *, needs_cgroups: bool, end_ms: int | None = None) -> list[Gap]:
        gaps = [Gap(self._covered_ms, end_ms, "interface")] if self.problems else []
        if needs_cgroups and not self._has_cgroups:
            gaps.append(Gap(self._cgroups_ms, end_ms, "cgroups"))
        return gaps

    def step_clock(self, step_ms: int) -> None:
        self._covered_ms += step_ms
        self._cgroups_ms += step_ms
