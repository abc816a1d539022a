"""A topology as its owner sees it: its size, its counters, and its verdict."""

import os
from collections.abc import Iterator

from netconfig.shared import records
from netconfig.shared.record import Json
from netconfigd import __version__
from netconfigd.access.policy import Policy
from netconfigd.engine.fidelity import add_up, count_of, verdict
from netconfigd.engine.link_state import describe_counters
from netconfigd.engine.load import Load
from netconfigd.model import Gap, Owner
from netconfigd.store.topologies import Topology

_COUNTERS = [name for name in records.PipeCounters.field_types() if name in records.Topology.required_fields()]


def describe(topology: Topology, owner: Owner, policy: Policy, unsaved_gaps: list[Gap], load: Load) -> records.Topology:
    survey, gaps = topology.survey, [*topology.gaps, *unsaved_gaps]
    counted, machines = survey.get("counters", {}), survey.get("machines", [])
    counters = describe_counters(counted)
    return records.Topology(
        name=topology.name,
        sliver=policy.name(owner),
        account=policy.account_name(owner),
        mode=policy.mode,
        revision=topology.revision,
        load=load.describe(),
        created=topology.created_ms // 1000,
        expires=-(-topology.expires_ms // 1000),
        ended=topology.ended_ms and topology.ended_ms // 1000,
        end=topology.ending,
        release=__version__,
        kernel=os.uname().release,
        seed=topology.seed,
        plan_sha256=topology.plan_sha256,
        size={name: topology.outline[name] for name in ("hosts", "routers", "edges", "pipes")},
        changes=topology.changes,
        **vars(verdict(add_up(counted), gaps, list(_machine_reasons(machines)))),
        machines=machines,
        unroutable=survey.get("unroutable", 0),
        **{name: getattr(counters, name) for name in _COUNTERS},
    )


def _machine_reasons(machines: list[Json]) -> Iterator[str]:
    for machine in machines:
        name, state = machine["name"], machine["state"]
        if state == "waiting":
            yield f"machine {name} has not joined: bring the same map up there, under this name, as the same uid"
        elif state == "lost":
            yield f"machine {name} is lost, so what should cross it is dropped"
        elif machine["outages"]:
            yield f"machine {name} was lost {count_of(machine['outages'], 'time')}"
