"""What a topology's report says of its single edges, and of the changes that were made to it."""

import json
import re
from collections.abc import Sequence

from netconfig.shared import records
from netconfig.shared.record import Json
from netconfigd.engine.link_state import describe_counters, describe_result
from netconfigd.model import Counters
from netconfigd.services.topologies.documents import Document

# The engine's counters for each pipe that has had a packet, with its step. Step 2e leaves edge e's first end.
Results = Sequence[tuple[int, Counters]]


def describe_edges(contents: Document, results: Results) -> list[records.EdgeResult]:
    plan: Json = json.loads(contents.plan)
    changed = {change["edge"]: change["pipes"] for change in contents.changes if change["kind"] == "link"}
    described = []
    for step, counters in sorted(results, key=lambda each: each[0]):
        edge, is_backward = divmod(step, 2)
        first, second, places, one_way, _ = plan["edges"][edge]
        pipes = changed.get(edge) or [plan["options"][place] for place in places]
        source, target = (second, first) if is_backward else (first, second)
        counted = describe_counters(counters)
        described.append(
            records.EdgeResult(
                edge=edge,
                source=plan["nodes"][source]["name"],
                target=plan["nodes"][target]["name"],
                is_shared=len(pipes) == 1 and not one_way,
                options=without_derived_seeds(pipes[is_backward]),
                packets=counted.packets,
                bytes=counted.bytes,
                drops=counted.drops,
                result=describe_result(counters),
            )
        )
    return described


def without_derived_seeds(options: str) -> str:
    """Leave out seeds of 0. They stand for those that the topology derives, so nobody gave them."""
    return re.sub(r"(^| )(trace-)?seed 0\b", "", options).strip()
