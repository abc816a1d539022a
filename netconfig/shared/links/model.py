"""What a link's words come to."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from netconfig.shared import records

Direction = Literal["in", "out", "shared"]
ProfileOrigin = Literal["stored", "site", "shipped", "file"]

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
    # What its trace takes, besides a recording. Pipes that play the same one share that.
    trace_memory_bytes: int = 0
    recording: str | None = None
    recording_bytes: int = 0

    @property
    def table_names(self) -> list[str]:
        return [word for word in self.options.split() if word.startswith("table:")]

    @property
    def seed(self) -> int | None:
        seed = option_value(self.options, "seed")
        return None if seed is None else int(seed)

    @property
    def spills(self) -> bool:
        return " spill " in f" {self.options} "

    @property
    def trace(self) -> str | None:
        return option_value(self.options, "trace")

    def describe(self) -> records.PipeSetup:
        return records.PipeSetup(
            options=self.options,
            seed=self.seed,
            bandwidth_bps=self.bandwidth_bps,
            mean_rate_bps=self.mean_rate_bps,
            delay_ns=self.delay_ns,
            trace_memory_bytes=self.trace_memory_bytes + self.recording_bytes,
            profile=records.ProfileUse(**vars(self.profile)) if self.profile else None,
        )


def option_value(canonical_options: str, name: str) -> str | None:
    words = canonical_options.split()
    return words[words.index(name) + 1] if name in words else None


def trace_memory_bytes(pipes: Collection[PipeSettings]) -> int:
    recordings = {pipe.recording: pipe.recording_bytes for pipe in pipes}
    return sum(pipe.trace_memory_bytes for pipe in pipes) + sum(recordings.values())


def cited_recordings(tables: Iterable[str]) -> list[str]:
    """Return the hashes that those tables name which describe a recorded trace."""
    described = (text for text in tables if text.startswith('{"format":"netconfig-trace"'))
    return list(dict.fromkeys(found for text in described for found in re.findall('"sha256":"([0-9a-f]{64})"', text)))


def round_trip_ns(delays_ns: dict[Direction, int]) -> int:
    """Return the propagation delay there and back. A shared pipe is crossed twice."""
    return sum(delay * 2 if direction == "shared" else delay for direction, delay in delays_ns.items())
