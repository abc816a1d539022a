"""The load that a sliver puts on the node: all that enters its pipes and topologies, whether it is delivered or not."""

from collections.abc import Iterable
from typing import NamedTuple

from netconfig.shared import records
from netconfigd.model import Counters


class Load(NamedTuple):
    throughput_bps: int = 0
    packets_per_second: int = 0

    @staticmethod
    def between(old: Counters, new: Counters, seconds: float) -> "Load":
        def rate(name: str) -> float:
            return float(max(0, new.get(name, 0) - old.get(name, 0)) / seconds)

        return Load(round(8 * rate("bytes")), round(rate("packets")))

    @staticmethod
    def total(loads: Iterable["Load"]) -> "Load":
        return Load(*map(sum, zip(*loads, strict=True)))

    def rank(self, sort: str) -> int:
        return self.packets_per_second if sort == "packets" else self.throughput_bps

    def describe(self) -> records.CurrentLoad:
        return records.CurrentLoad(throughput_bps=self.throughput_bps, packets_per_second=self.packets_per_second)


class Loads:
    """The latest interval of each pipe and topology that was active in it. Any thread may read them."""

    def __init__(self) -> None:
        self.pipes: dict[int, Load] = {}
        self.topologies: dict[int, Load] = {}

    def of(self, pipe_numbers: Iterable[int] = (), topology_ids: Iterable[int] = ()) -> Load:
        found = [*map(self.pipes.get, pipe_numbers), *map(self.topologies.get, topology_ids)]
        return Load.total(filter(None, found))
