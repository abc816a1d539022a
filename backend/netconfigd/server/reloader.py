"""Reads the policy again while the backend serves."""

import asyncio
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from netconfig.shared import records
from netconfig.shared.errors import quote
from netconfigd.access.accounts import existing_names
from netconfigd.access.config import Config, load_config
from netconfigd.access.identity import needs_account
from netconfigd.core import Core
from netconfigd.errors import RequestError
from netconfigd.server.vsys.channels import VsysChannels, unreachable
from netconfigd.server.vsys.conf import conf_notes, load_directories
from netconfigd.worker import Worker

log = logging.getLogger(__name__)


class Reloader:
    def __init__(self, named_file: Path | None, core: Core, worker: Worker, channels: VsysChannels) -> None:
        self._named_file = named_file
        self._core = core
        self._worker = worker
        self._channels = channels
        self._one_at_a_time = asyncio.Lock()
        self._is_asked = asyncio.Event()
        self._has_new_policy = asyncio.Event()
        self._has_new_policy.set()

    def ask(self) -> None:
        """Ask for a reload. A signal handler may call this."""
        self._is_asked.set()

    async def reload(self, dry_run: bool) -> records.Reload:
        async with self._one_at_a_time:
            try:
                config = load_config(self._named_file)
                served, notes = load_directories(config.vsys), conf_notes(config.vsys)
            except ValueError as error:
                sentence = str(error) if str(error).endswith("?") else f"{error}."
                raise RequestError("bad_policy", f"{sentence} The policy in force stays") from None
            notes += warnings(config) + await _unknown_names(config, served.values())
            if dry_run:
                notes += unreachable(served)
            else:
                await self._worker.run(lambda: self._core.admin.adopt(config))
                self._core.policy.accounts.mistrust()
                self._has_new_policy.set()
                notes += await self._channels.reload(config.vsys)
                log.info("reloaded the policy from %s", config.path or "the defaults")
        return records.Reload(path=str(config.path) if config.path else None, dry_run=dry_run, notes=notes)

    async def keep_obeying_signals(self) -> None:
        while await self._is_asked.wait():
            self._is_asked.clear()
            try:
                for note in (await self.reload(dry_run=False)).notes:
                    log.warning("%s", note)
            except RequestError as error:
                log.error("%s", error)

    async def keep_accounts_fresh(self) -> None:
        """Keep looking up the accounts of slivers with links, so that new quotas reach those that make no request."""
        policy = self._core.policy
        while await self._has_new_policy.wait():
            self._has_new_policy.clear()
            for owner in await self._worker.run(self._core.admin.owners) if policy.config.limits_need_accounts else []:
                if needs_account(owner, policy):
                    await policy.accounts.freshen(owner.identity, wait=True)


async def _unknown_names(config: Config, served: Iterable[str]) -> list[str]:
    """Warn of names in the policy that match nobody, since they may be misspelt."""
    users = [name for name in dict.fromkeys([*config.by_sliver, *served]) if name not in config.definitions]
    wanted = [("passwd", "user", users), ("group", "group", list(config.by_group))]
    notes: list[str] = []
    for database, kind, names in wanted:
        named = [name for name in names if not name.isdigit() and name.isprintable()]
        if named and (found := await existing_names(database, named)) is not None:
            notes += (f"the name service knows no {kind} {quote(name)}" for name in named if name not in found)
    return notes


def warnings(config: Config) -> list[str]:
    if config.hook and not (os.path.isfile(config.hook[0]) and os.access(config.hook[0], os.X_OK)):
        return [f"the hook {config.hook[0]} is not a program that can be run: check its path and its mode"]
    return []
