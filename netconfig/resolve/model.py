"""What a link's words come to."""

from dataclasses import dataclass
from typing import Any, Literal

Direction = Literal["in", "out", "shared"]
ProfileOrigin = Literal["stored", "site", "shipped", "file"]
Json = dict[str, Any]

DIRECTIONS: tuple[Direction, ...] = ("in", "out", "shared")


@dataclass(frozen=True)
class ProfileUse:
    name: str
    origin: ProfileOrigin


@dataclass(frozen=True)
class PipeSettings:
    """`options` is the engine's canonical text, and is all that gets installed. The rest is for reports."""

    options: str
    bandwidth_bps: int | None
    delay_ns: int
    profile: ProfileUse | None
    mean_rate_bps: int | None = None

    @property
    def table_names(self) -> list[str]:
        return [word for word in self.options.split() if word.startswith("table:")]

    @property
    def seed(self) -> int | None:
        words = self.options.split()
        return int(words[words.index("seed") + 1]) if "seed" in words else None


def round_trip_ns(delays_ns: dict[Direction, int]) -> int:
    """Return the propagation delay there and back. A shared pipe is crossed twice."""
    return sum(delay * 2 if direction == "shared" else delay for direction, delay in delays_ns.items())
