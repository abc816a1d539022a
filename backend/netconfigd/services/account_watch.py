"""Asks the name service, again and again, whose account each uid is. One lookup serves all that are due."""

import asyncio
import logging
import os
import sqlite3
import time
from contextlib import suppress

from netconfigd.access.accounts import FIRST_WAIT_SECONDS, FRESH_SECONDS, PASSWD_FILE, RETRY_SECONDS, passwd_entries
from netconfigd.services.departures import Departures
from netconfigd.worker import Worker

_WATCH_SECONDS = 1
_UIDS_IN_LOOKUP = 500
# The rounds keep every uid fresher than this, so a request waits only if they have fallen behind.
_STALE_SECONDS = 1.5 * FRESH_SECONDS

log = logging.getLogger(__name__)


class AccountWatch:
    def __init__(self, departures: Departures, worker: Worker) -> None:
        self._departures = departures
        self._worker = worker
        self._asked_at: dict[int, float] = {}
        self._passwd_version = _passwd_version()
        self._urgent: dict[int, asyncio.Event] = {}
        self._has_news = asyncio.Event()
        # While it does not answer, or nobody asks it, no request waits for it.
        self._is_answering = False

    async def refresh(self, uid: int, *, must_know: bool = False) -> None:
        """Return once the uid's data is known to be its present account's, or the name service has taken too long.

        A uid that is new has nothing to inherit, and waits only with `must_know`.
        """
        self._follow_passwd()
        account = self._departures.known_accounts.get(uid)
        patience = RETRY_SECONDS if account and account.missing_since_ms and account.name else _STALE_SECONDS
        if time.monotonic() < self._asked_at.get(uid, -patience) + patience:
            return
        answered = self._urgent.setdefault(uid, asyncio.Event())
        self._has_news.set()
        if self._is_answering and (account or must_know):
            try:
                await asyncio.wait_for(answered.wait(), FIRST_WAIT_SECONDS)
            except asyncio.TimeoutError:
                self._is_answering = False

    def start(self) -> "asyncio.Task[None]":
        """Do this before the first request."""
        self._is_answering = True
        return asyncio.create_task(self._keep_watching())

    async def _keep_watching(self) -> None:
        while True:
            self._has_news.clear()
            self._follow_passwd()
            since = time.monotonic() - FRESH_SECONDS
            known = {*self._departures.uids_at_start, *self._departures.known_accounts}
            due = [uid for uid in known if self._asked_at.get(uid, since) <= since]
            if uids := list(dict.fromkeys([*self._urgent, *due]))[:_UIDS_IN_LOOKUP]:
                await self._look_up(uids)
            else:
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._has_news.wait(), _WATCH_SECONDS)

    async def _look_up(self, uids: list[int]) -> None:
        version, known_accounts = self._passwd_version, self._departures.known_accounts
        try:
            by_uid = {entry.uid: entry for entry in await passwd_entries(list(map(str, uids)))}
            old_names = {uid: account.name for uid in by_uid if (account := known_accounts.get(uid))}
            changed = [name for uid, name in old_names.items() if name and name != by_uid[uid].name]
            aliases = {entry.name: entry.uid for entry in await passwd_entries(changed)}
            found = {uid: by_uid.get(uid) for uid in uids}
            await self._worker.run(lambda: self._departures.note_accounts(found, aliases))
        except (OSError, sqlite3.Error) as error:
            log.warning("cannot tell whose account each uid is: %s", error)
            self._is_answering = False
            await asyncio.sleep(RETRY_SECONDS)
            return
        self._is_answering = True
        self._departures.uids_at_start -= set(uids)
        # An answer from before the file changed is out of date.
        self._follow_passwd()
        for uid in uids if version == self._passwd_version else ():
            self._asked_at[uid] = time.monotonic()
            self._urgent.pop(uid, asyncio.Event()).set()

    def _follow_passwd(self) -> None:
        if (version := _passwd_version()) != self._passwd_version:
            self._passwd_version = version
            self._asked_at.clear()


def _passwd_version() -> tuple[int, int] | None:
    try:
        status = os.stat(PASSWD_FILE)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns
