"""A thread for work that blocks. One of them alone touches the database and the engine's connection."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_LONG_JOB_SECONDS = 0.02
_REST_FACTOR = 2


class Worker:
    """Runs jobs one at a time, in order. So they need no locks, and the event loop never waits for the disk."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="worker")
        self._rested_at: dict[object, float] = {}

    async def run(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._executor, job)

    async def run_for(self, party: object, job: Callable[[], Result]) -> Result:
        """Run a job of one who may have many. After a long one they rest, and so take a third of the time at most."""

        def timed() -> Result:
            began = time.monotonic()
            try:
                return job()
            finally:
                if (taken := time.monotonic() - began) > _LONG_JOB_SECONDS:
                    self._rested_at[party] = began + taken * (1 + _REST_FACTOR)

        if party in self._rested_at:
            await asyncio.sleep(self._rested_at.pop(party) - time.monotonic())
        return await self.run(timed)

    def close(self) -> None:
        self._executor.shutdown()
