"""Users' names, for show. They are looked up on one thread, and left out while the directory is slow."""

import pwd
import threading
import time
from collections.abc import Iterable
from queue import SimpleQueue

_WAIT_SECONDS = 0.05
_FRESH_SECONDS = 600

_names: dict[str, str | None] = {}
_asked_at: dict[str, float] = {}
_wanted: SimpleQueue[tuple[list[str], threading.Event]] = SimpleQueue()


def account_names(slivers: Iterable[str]) -> dict[str, str | None]:
    listed, now = list(slivers), time.monotonic()
    due = [uid for uid in listed if uid.isdigit() and now - _asked_at.get(uid, -_FRESH_SECONDS) >= _FRESH_SECONDS]
    if due:
        _asked_at.update(dict.fromkeys(due, now))
        _wanted.put((due, done := threading.Event()))
        done.wait(_WAIT_SECONDS)
    return {sliver: _names.get(sliver) for sliver in listed}


def by_uid(search: str | None) -> str | None:
    """The backend knows a user by uid alone, so a search for a name that we have shown is one for that."""
    return next((uid for uid, name in list(_names.items()) if name and name == search), search)


def _look_up() -> None:
    while True:
        uids, done = _wanted.get()
        for uid in uids:
            try:
                _names[uid] = pwd.getpwuid(int(uid)).pw_name
            except KeyError:
                _names[uid] = None
        done.set()


threading.Thread(target=_look_up, name="accounts", daemon=True).start()
