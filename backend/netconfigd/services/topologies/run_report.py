"""A run with a server is a topology of two hosts and one edge. This is its plan, and its report as a run's."""

import json
from collections.abc import Mapping

from netconfig.shared import records
from netconfig.shared.links.model import Direction, PipeSettings
from netconfig.shared.protocol import RUN_HOSTS
from netconfigd.engine.fidelity import degrade
from netconfigd.engine.link_state import describe_counters, describe_result, packets_inside
from netconfigd.services.topologies.results import Results

_STEPS = {"out": 0, "shared": 0, "in": 1}
# How a topology's end reads in a run's report. One that is lost has lost the command that waited for it.
_ENDS = {"down": "deleted", "lost": "finished"}


def plan_of(pipes: Mapping[Direction, PipeSettings]) -> str:
    directions: list[Direction] = ["shared"] if "shared" in pipes else ["out", "in"]
    plan = {
        "version": 1,
        "nodes": [{"name": name, "host": True, "position": None, "machine": None} for name in RUN_HOSTS],
        "edges": [[0, 1, list(range(len(directions))), False, None]],
        "radio": None,
        "options": [pipes[direction].options if direction in pipes else "" for direction in directions],
        "machines": [],
        "geographic": False,
    }
    return json.dumps(plan)


def update_report(
    first: records.Report, topology: records.Topology, results: Results, *, was_cut_short: bool
) -> records.Report:
    """Return a run's report as it stands, from the one of its start and from its topology's with the history."""
    by_step = dict(results)
    pipes = {}
    for direction, pipe in first.link.pipes.items():
        counters = by_step.get(_STEPS[direction], {})
        counted = describe_counters(counters)
        # Lateness is measured where a packet reaches its host, and so for both directions together.
        counted.lateness_us = topology.lateness_us
        pipes[direction] = pipe.replace(
            **vars(counted), held_packets=packets_inside(counted), result=describe_result(counters)
        )
    verdict = {name: getattr(topology, name) for name in records.Verdict.field_types()}
    link = first.link.replace(**verdict, pipes=pipes, matched=topology.packets > 0)
    if topology.ended and was_cut_short:
        reason = "the link ended before all that the command had sent had crossed it"
        degrade(link, "cut_short", reason, topology.ended * 1000)
    later = [
        records.LinkEvent(time=int(each.time), action="changed", settings=each.change) for each in topology.history
    ]
    end = topology.end and _ENDS.get(topology.end, topology.end)
    return first.replace(link=link, ended=topology.ended, end=end, changes=[*first.changes, *later])
