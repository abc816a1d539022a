"""Accounts as last seen. A lookup goes on in the background, and one that fails or finds nothing forgets nothing."""

import asyncio
import json
import logging
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue

from netconfigd.access import account_lookup
from netconfigd.model import Account

FRESH_SECONDS = 60.0
RETRY_SECONDS = 5.0
# How long a caller's first request waits for its own account. No other request waits at all.
FIRST_WAIT_SECONDS = 2.0
LOOKUP_SECONDS = 15
MAX_LOOKUPS = 16
PASSWD_FILE = Path("/etc/passwd")

# Takes a name or a uid. Raises OSError if the directory does not answer.
LookUp = Callable[[str], Awaitable[Account | None]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PasswdEntry:
    name: str
    uid: int
    home: str
    # It is in the node's own file, which has no outages.
    is_local: bool


async def passwd_entries(users: list[str]) -> list[PasswdEntry]:
    """Return the entries of those that exist. Raise OSError if the directory does not answer."""
    if not users:
        return []
    output = await _output_of(["getent", "passwd", "--", *users], LOOKUP_SECONDS)
    local = set(PASSWD_FILE.read_bytes().splitlines())
    rows = ((line.decode(errors="replace").split(":"), line in local) for line in output.splitlines())
    return [PasswdEntry(fields[0], int(fields[2]), fields[-2], is_local) for fields, is_local in rows]


async def ask_name_service(user: str) -> Account | None:
    output = await _output_of([sys.executable, "-I", "-S", account_lookup.__file__, user], LOOKUP_SECONDS)
    try:
        found = json.loads(output)
    except ValueError:
        raise OSError("the lookup failed") from None
    return None if found is None else Account(found["name"], found["uid"], tuple(found["groups"]))


async def existing_names(database: str, names: list[str]) -> set[str] | None:
    """Return those of the names that are in passwd or group, or None if that cannot be told at once."""
    try:
        output = await _output_of(["getent", database, "--", *names], FIRST_WAIT_SECONDS)
    except OSError:
        return None
    return {line.partition(":")[0] for line in output.decode(errors="replace").splitlines()}


async def _output_of(command: list[str], seconds: float) -> bytes:
    process = await asyncio.create_subprocess_exec(*command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    try:
        return (await asyncio.wait_for(process.communicate(), seconds))[0]
    except asyncio.TimeoutError:
        raise OSError(f"the name service gave no answer in {seconds:g} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


class Accounts:
    """A user is a name, or a uid as text. Only the event loop looks up, and any thread may read."""

    def __init__(self, remembered: Iterable[Account] = (), look_up: LookUp = ask_name_service) -> None:
        self._look_up = look_up
        self._known: dict[str, Account | None] = {}
        for account in remembered:
            self._known |= {account.name: account, str(account.uid): account}
        self._fresh_until: dict[str, float] = {}
        self._lookups: dict[str, asyncio.Task[None]] = {}
        self._room = asyncio.Semaphore(MAX_LOOKUPS)
        self._changed: SimpleQueue[Account] = SimpleQueue()

    def find(self, user: str) -> Account | None:
        return self._known.get(user)

    def has_answer(self, user: str) -> bool:
        """Say whether the name service has ever answered for this user, if only that there is none."""
        return user in self._known

    def take_changed(self) -> list[Account]:
        return [self._changed.get() for _ in range(self._changed.qsize())]

    def forget(self, uid: int) -> None:
        """Drop what is cached of a uid that has passed to another account, so that the old name does not lead to it."""
        for user, account in list(self._known.items()):
            if user == str(uid) or (account and account.uid == uid):
                self._known.pop(user, None)
                self._fresh_until.pop(user, None)

    def mistrust(self) -> None:
        """Have every account looked up again at its next use."""
        self._fresh_until.clear()

    async def freshen(self, user: str, *, wait: bool = False) -> None:
        """Start a lookup if one is due. Wait a moment for it if nothing is known yet, or if told to."""
        if user not in self._lookups and time.monotonic() >= self._fresh_until.get(user, 0):
            self._lookups[user] = asyncio.create_task(self._refresh(user))
        if user in self._lookups and (wait or not self.has_answer(user)):
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(asyncio.shield(self._lookups[user]), FIRST_WAIT_SECONDS)

    async def _refresh(self, user: str) -> None:
        account = None
        try:
            async with self._room:
                account = await self._look_up(user)
        except OSError as error:
            log.warning("cannot look up the account %s: %s", user, error)
        else:
            self._learn(user, account)
        finally:
            self._fresh_until[user] = time.monotonic() + (FRESH_SECONDS if account else RETRY_SECONDS)
            del self._lookups[user]

    def _learn(self, user: str, account: Account | None) -> None:
        if account is None:
            # A directory that is down often says just this.
            self._known.setdefault(user, None)
            return
        old = self._known.get(user)
        # A group is listed by its gid and then its name. If none has a name now, their source is down.
        if old and old.name == account.name and all(map(str.isdigit, account.groups)):
            account = replace(account, groups=tuple(dict.fromkeys(old.groups + account.groups)))
        if account != old:
            self._known[user] = account
            if user.isdigit():
                self._changed.put(account)
