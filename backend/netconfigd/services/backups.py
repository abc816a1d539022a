"""Backups and restores while the backend serves. The slow parts need no turn on the worker."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfigd.core import Core
from netconfigd.errors import RequestError
from netconfigd.model import Context
from netconfigd.serving import serves
from netconfigd.store import orphans
from netconfigd.store.backup import back_up
from netconfigd.store.restore_stage import StagedRestore


class BackupService:
    def __init__(self, core: Core, state_dir: Path) -> None:
        self._core = core
        self._worker = core.worker
        self._aside = core.aside
        self._state_dir = state_dir
        self._one_at_a_time = asyncio.Lock()
        # The backend must now start again, which finishes the restore.
        self.is_restoring = False
        self.on_restore: Callable[[], object] = lambda: None

    @serves(ops.BackUp)
    async def back_up(self, context: Context, request: ops.BackUp) -> records.Backup:
        recordings = self._core.recordings
        now_ms = self._core.clock()
        most_bytes = self._core.policy.config.disk
        async with self._one_at_a_time:
            # On the worker, so that no removal is under way.
            await self._worker.run(recordings.pin_files)
            try:
                return await self._aside.run(
                    lambda: back_up(self._state_dir, now_ms, most_bytes, dry_run=context.dry_run)
                )
            finally:
                recordings.unpin_files()

    @serves(ops.RestoreBackup)
    async def restore(self, context: Context, request: ops.RestoreBackup) -> records.Restore:
        """Restore a backup from the open file that the caller passes with the request."""
        if len(context.caller.descriptors) != 1:
            raise RequestError("bad_request", "admin_restore needs the backup's open file: use the netconfig command")

        def unpack() -> records.Restore:
            with open(context.caller.descriptors[0], "rb", closefd=False) as file:
                return staged.unpack(file)

        async with self._one_at_a_time:
            with closing(StagedRestore(self._state_dir)) as staged:
                contents = await self._aside.run(unpack)
                if ruleset := staged.ruleset():
                    await self._worker.run(lambda: self._check_ruleset(ruleset))
                if not context.dry_run:
                    staged.decide(context.caller)
                    self.is_restoring = True
                    self.on_restore()
                    contents.notes.append(
                        f"what this replaces is set aside under {self._state_dir / orphans.DIRECTORY}"
                    )
        return contents.replace(dry_run=context.dry_run)

    def _check_ruleset(self, ruleset: str) -> None:
        try:
            if self._core.engine.connected:
                self._core.engine.restore_admin(ruleset, check=True)
        except RequestError as error:
            message = f"this node does not take the backup's ruleset ({error}), so nothing was changed: mend that first"
            raise RequestError("bad_file", message) from None
