"""The traffic that a simulation offers to each pipe."""

from __future__ import annotations

import os

from netconfig.shared.units import SECOND, parse_duration


class Load:
    """The traffic to simulate.

    `rate` is the likes of "5Mbit/s", "200pps", "80%" of what the pipe carries, or "burst" for all at once.

    `size` is in IP bytes. The load ends after `packets`, or after `time`, such as "10s". `poisson` spaces the packets
    at random, `flows` spreads them over that many flows, `ecn` lets them be marked, and `l4s` sends them with ECT(1).
    `arrivals` is a file of lines "time_ms bytes" to send instead. The default is 10,000 or more packets of the link's
    MTU, evenly spaced at 100 %.
    """

    def __init__(
        self,
        rate: str | None = None,
        *,
        size: int | str | None = None,
        packets: int | str | None = None,
        time: str | None = None,
        poisson: bool = False,
        flows: int | str | None = None,
        ecn: bool = False,
        l4s: bool = False,
        arrivals: str | os.PathLike[str] | None = None,
    ) -> None:
        self.rate = rate
        self.size = size
        self.packets = packets
        self.time = time
        self.poisson = poisson
        self.flows = flows
        self.ecn = ecn
        self.l4s = l4s
        self.arrivals = None if arrivals is None else os.fspath(arrivals)

    def flags(self) -> list[str]:
        """Return the flags of `ipfw simulate`, which checks their values."""
        values = {
            "--load": self.rate,
            "--size": self.size,
            "--packets": self.packets,
            "--time": self.time and _in_one_unit(str(self.time)),
            "--flows": self.flows,
            "--arrivals": self.arrivals,
        }
        flags = [word for flag, value in values.items() if value is not None for word in (flag, str(value))]
        switches = {"--poisson": self.poisson, "--ecn": self.ecn and not self.l4s, "--l4s": self.l4s}
        return flags + [flag for flag, is_set in switches.items() if is_set]

    def as_typed(self, refusal: str) -> str:
        """Return ipfw's refusal of these flags, with the time as the user spelt it."""
        return refusal.replace(f"--time {_in_one_unit(str(self.time))}:", f"--time {self.time}:")


def _in_one_unit(time: str) -> str:
    """Rewrite a sum such as `1h30m`, which ipfw does not read. Any other text is left for ipfw to judge."""
    try:
        return f"{round(parse_duration(time) * SECOND)}ns"
    except ValueError:
        return time
