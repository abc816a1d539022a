"""Slows those who keep presenting bad tokens.

Behind ssh -L everyone has one address, so this shuts nobody out: a token that has worked passes at once, and a new
one still gets its turn.
"""

import hashlib
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import TypeVar

from netconfig import BadTokenError, NetconfigError

FAILURES_PER_ADDRESS = 10
FAILURES_IN_ALL = 100
WINDOW_SECONDS = 60

_KNOWN_TOKENS = 10_000
_THROTTLED_LANES = 2

T = TypeVar("T")


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._failures: deque[tuple[float, str]] = deque(maxlen=FAILURES_IN_ALL)
        self._known: OrderedDict[bytes, None] = OrderedDict()
        self._lanes = threading.Semaphore(_THROTTLED_LANES)

    def attempt(self, address: str, secret: str, ask_backend: Callable[[], T]) -> T:
        digest = hashlib.sha256(secret.encode(errors="replace")).digest()
        with self._lock:
            recent = [who for at, who in self._failures if at > self._clock() - WINDOW_SECONDS]
            is_suspect = recent.count(address) >= FAILURES_PER_ADDRESS or len(recent) >= FAILURES_IN_ALL
            is_throttled = is_suspect and digest not in self._known
        if is_throttled and not self._lanes.acquire(blocking=False):
            raise _refusal()
        try:
            result = ask_backend()
        except BadTokenError:
            with self._lock:
                self._failures.append((self._clock(), address))
                self._known.pop(digest, None)
            if is_throttled:
                raise _refusal() from None
            raise
        finally:
            if is_throttled:
                self._lanes.release()
        with self._lock:
            self._known[digest] = None
            self._known.move_to_end(digest)
            if len(self._known) > _KNOWN_TOKENS:
                self._known.popitem(last=False)
        return result


def _refusal() -> NetconfigError:
    message = "too many logins have failed here: wait a minute, and get a new link or token with 'netconfig login'"
    return NetconfigError("throttled", message, retry_after=str(WINDOW_SECONDS))
