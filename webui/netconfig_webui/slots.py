"""Slow work must take neither all of the dashboard's threads, nor all of its places for one sliver."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from netconfig import NetconfigError


class Slots:
    def __init__(self, in_all: int, for_each: int, refusal: str) -> None:
        self._in_all, self._for_each, self._refusal = in_all, for_each, refusal
        self._holders: list[str | None] = []
        self._lock = threading.Lock()

    @contextmanager
    def taken_by(self, sliver: str | None) -> Iterator[None]:
        with self._lock:
            if len(self._holders) >= self._in_all or self._holders.count(sliver) >= self._for_each:
                raise NetconfigError("throttled", self._refusal, retry_after="1")
            self._holders.append(sliver)
        try:
            yield
        finally:
            with self._lock:
                self._holders.remove(sliver)
