"""Users' names, for show and for searches. They are looked up on one thread, and left out while that is slow."""

import pwd
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Full, Queue

from netconfig.shared.protocol import FIRST_USER_UID

_WAIT_SECONDS = 0.05
_FRESH_SECONDS = 600

_names: dict[str, str | None] = {}
_asked_at: dict[str, float] = {}
_lookups: Queue[tuple[Callable[[], None], threading.Event]] = Queue(100)


def account_names(slivers: Iterable[str]) -> dict[str, str | None]:
    listed, now = list(slivers), time.monotonic()
    due = [uid for uid in listed if uid.isdigit() and now - _asked_at.get(uid, -_FRESH_SECONDS) >= _FRESH_SECONDS]

    def look_up() -> None:
        for uid in due:
            try:
                _names[uid] = pwd.getpwuid(int(uid)).pw_name
            except KeyError:
                _names[uid] = None

    if due and _run_briefly(look_up):
        _asked_at.update(dict.fromkeys(due, now))
    return {sliver: _names.get(sliver) for sliver in listed}


def uid_named(search: str | None) -> str | None:
    """The backend knows a user by uid alone, so a search for a user's name is one for that sliver."""

    def known() -> str | None:
        return next((uid for uid, name in list(_names.items()) if name and name == search), None)

    def look_up() -> None:
        with suppress(KeyError, ValueError):
            if (account := pwd.getpwnam(search or "")).pw_uid >= FIRST_USER_UID:
                _names[str(account.pw_uid)] = account.pw_name

    if search and not known():
        _run_briefly(look_up)
    return known()


def scope_of(sliver: str | None, search: str | None) -> tuple[str | None, str | None]:
    """The sliver to ask for, and the text that is left to search."""
    uid = uid_named(search) if sliver is None else None
    return (uid, None) if uid else (sliver, search)


def _run_briefly(look_up: Callable[[], None]) -> bool:
    """False if too many are waiting already."""
    try:
        _lookups.put_nowait((look_up, done := threading.Event()))
    except Full:
        return False
    done.wait(_WAIT_SECONDS)
    return True


def _serve() -> None:
    while True:
        look_up, done = _lookups.get()
        look_up()
        done.set()


threading.Thread(target=_serve, name="accounts", daemon=True).start()
