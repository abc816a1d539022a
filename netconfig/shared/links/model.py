"""The settings of a link's pipes, as the backend stores them and the client simulates them."""

from collections.abc import Collection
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
    """A pipe's options as canonical text, which is all that gets installed, and what the engine's parser read in it."""

    options: str
    bandwidth_bps: int | None
    delay_ns: int
    profile: ProfileUse | None
    mean_rate_bps: int | None = None
    # The memory that its trace takes, besides a recording. Pipes that play the same recording share its memory.
    trace_memory_bytes: int = 0
    recording: str | None = None
    recording_bytes: int = 0
    # The name of its trace's table.
    trace: str | None = None
    seed: int | None = None
    trace_seed: int | None = None
    spills: bool = False
    table_names: frozenset[str] = frozenset()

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


def trace_memory_bytes(pipes: Collection[PipeSettings]) -> int:
    recordings = {(pipe.recording, pipe.recording_bytes) for pipe in pipes}
    return sum(pipe.trace_memory_bytes for pipe in pipes) + sum(size for _, size in recordings)


def round_trip_ns(delays_ns: dict[Direction, int]) -> int:
    """Return the propagation delay there and back. A shared pipe is crossed twice."""
    return sum(delay * 2 if direction == "shared" else delay for direction, delay in delays_ns.items())
