"""Lets a change depend on the state that its caller saw, as HTTP's If-Match does.

A revision is "INSTANCE.STATE". The first part tells a thing from a later one of the same name, and the second changes
with its settings. Counters are in neither.
"""

from collections.abc import Callable
from hashlib import blake2b

from netconfig.shared.operations import ABSENT, ANY_REVISION, Conditional
from netconfigd.errors import RequestError

_HASH_BYTES = 6


def revision(instance: object, state: object) -> str:
    return f"{_hash(instance)}.{_hash(state)}"


def check_revision(request: Conditional, name: str, current: str | None, describe: Callable[[], str] = str) -> None:
    """Refuse the request unless it accepts `current`, which is None for a thing that does not exist."""
    if request.if_match is None:
        return
    fitting = {ABSENT} if current is None else {ANY_REVISION, current, current.partition(".")[0]}
    if fitting.intersection(request.if_match):
        return
    if current is None:
        raise RequestError("conflict", f"{name} is gone, so nothing was changed")
    event = "exists already" if request.if_match == [ABSENT] else "has changed since you read it"
    raise RequestError("conflict", f"{name} {event}, so nothing was changed: it has {describe()}")


def _hash(value: object) -> str:
    return blake2b(repr(value).encode(), digest_size=_HASH_BYTES).hexdigest()
