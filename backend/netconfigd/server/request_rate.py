"""Counts each sliver's requests against its rate, over all its connections."""

import math
from dataclasses import dataclass

from netconfig.shared.errors import NetconfigError
from netconfigd.model import ChannelLimits

_FIRST_SWEEP_SLIVERS = 1024
# A long request counts once more for each of these, since reading it takes as long.
_BYTES_PER_REQUEST = 16 * 1024


@dataclass
class _Spell:
    """A run of requests, during which the sliver's burst has never been whole again."""

    start: float
    paid_until: float
    requests: int = 0


class RequestRates:
    """Token buckets. A full one needs no record, so callers who come and go take no memory."""

    def __init__(self) -> None:
        self._spells: dict[str, _Spell] = {}
        self._sweep_at = _FIRST_SWEEP_SLIVERS

    def __len__(self) -> int:
        return len(self._spells)

    def charge(self, limits: ChannelLimits, now: float, size_bytes: int = 0) -> None:
        """Count a request, or refuse it."""
        if not limits.requests_per_second:
            return
        if len(self._spells) >= self._sweep_at:
            self._spells = {key: spell for key, spell in self._spells.items() if spell.paid_until > now}
            self._sweep_at = max(_FIRST_SWEEP_SLIVERS, 2 * len(self._spells))
        cost, burst = 1 / limits.requests_per_second, max(1, limits.request_burst)
        spell = self._spells.get(limits.key)
        if spell is None or spell.paid_until <= now:
            spell = self._spells[limits.key] = _Spell(now, now)
        # A reload may have made the limits wider since the debt was run up.
        spell.paid_until = min(spell.paid_until, now + burst * cost)
        wait_ms = math.ceil(round((spell.paid_until - now - (burst - 1) * cost) * 1000, 3))
        if wait_ms > 0:
            raise NetconfigError(
                "limit_exceeded",
                f"you have made {spell.requests} requests in {now - spell.start:.2f} s, and the limit "
                f"(requests_per_second) is {limits.requests_per_second} after a burst of {burst}: slow down",
                retry_after=str(wait_ms / 1000),
            )
        spell.paid_until += cost * (1 + size_bytes // _BYTES_PER_REQUEST)
        spell.requests += 1
