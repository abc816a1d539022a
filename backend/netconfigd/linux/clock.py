"""The time of day, such that a step of the wall clock neither shortens nor prolongs a link's life."""

import logging
import time
from collections.abc import Callable

from netconfigd.store.store import Store

# Milliseconds since the Unix epoch.
Clock = Callable[[], int]

_LEAST_STEP_MS = 250
# A reading of the two clocks that took longer than this was interrupted, and could pass for a step.
_LONGEST_READING_MS = 20

log = logging.getLogger(__name__)


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


def uptime_ms() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000


class SteadyClock:
    """Runs with the uptime, and takes up a step of the wall clock only together with every stored expiry."""

    def __init__(self, store: Store, boot_id: str, wall: Clock = wall_ms, uptime: Clock = uptime_ms) -> None:
        self._store = store
        self._boot_id = boot_id
        self._wall = wall
        self._uptime = uptime
        # What an earlier backend saved in this boot reveals a step that came while none ran.
        self._saved_boot_ms = store.boot_time(boot_id)
        self._boot_ms = self._read_boot_ms() if self._saved_boot_ms is None else self._saved_boot_ms

    def __call__(self) -> int:
        return self._boot_ms + self._uptime()

    def follow_steps(self) -> int:
        """Return the step that was taken up, if any."""
        step_ms = self._read_boot_ms() - self._boot_ms
        if abs(step_ms) < _LEAST_STEP_MS:
            step_ms = 0
        if step_ms or self._saved_boot_ms is None:
            with self._store.transaction():
                self._store.save_boot_time(self._boot_id, self._boot_ms + step_ms, step_ms)
            self._saved_boot_ms = self._boot_ms = self._boot_ms + step_ms
        if step_ms:
            log.warning("the clock was stepped by %+.1f s; links keep the time that they had left", step_ms / 1000)
        return step_ms

    def _read_boot_ms(self) -> int:
        while True:
            before = self._uptime()
            wall = self._wall()
            after = self._uptime()
            if after - before <= _LONGEST_READING_MS:
                return wall - after
