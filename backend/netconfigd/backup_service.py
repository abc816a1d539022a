"""Backups and restores while the backend serves. The slow parts need no turn on the worker."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from netconfigd.backup import back_up
from netconfigd.core import Core
from netconfigd.errors import RequestError
from netconfigd.model import Context, Json
from netconfigd.restore_stage import StagedRestore
from netconfigd.worker import Threads, Worker


class BackupService:
    def __init__(self, core: Core, worker: Worker, aside: Threads, state_dir: Path) -> None:
        self._core = core
        self._worker = worker
        self._aside = aside
        self._state_dir = state_dir
        self._one_at_a_time = asyncio.Lock()
        # The backend must now start again, which finishes the restore.
        self.is_restoring = False
        self.on_restore: Callable[[], object] = lambda: None

    async def back_up(self, context: Context) -> Json:
        recordings, now_ms, most_bytes = self._core.recordings, self._core.clock(), self._core.policy.config.disk
        async with self._one_at_a_time:
            # On the worker, so that no removal is under way.
            await self._worker.run(recordings.pin_files)
            try:
                return await self._aside.run(
                    lambda: back_up(self._state_dir, now_ms, most_bytes, dry_run=context.dry_run)
                )
            finally:
                recordings.unpin_files()

    async def restore(self, context: Context) -> Json:
        """The caller has opened the file, and passes it with the request."""
        if len(context.caller.descriptors) != 1:
            raise RequestError("bad_request", "admin_restore needs the backup's open file: use the netconfig command")

        def unpack() -> Json:
            with open(context.caller.descriptors[0], "rb", closefd=False) as file:
                return staged.unpack(file)

        async with self._one_at_a_time:
            with closing(StagedRestore(self._state_dir)) as staged:
                contents = await self._aside.run(unpack)
                if ruleset := staged.ruleset():
                    await self._worker.run(lambda: self._check_ruleset(ruleset))
                if not context.dry_run:
                    staged.decide()
                    self.is_restoring = True
                    self.on_restore()
        return contents | {"dry_run": context.dry_run}

    def _check_ruleset(self, ruleset: str) -> None:
        try:
            if self._core.engine.connected:
                self._core.engine.restore_admin(ruleset, check=True)
        except RequestError as error:
            message = f"this node does not take the backup's ruleset ({error}), so nothing was changed: mend that first"
            raise RequestError("bad_file", message) from None
