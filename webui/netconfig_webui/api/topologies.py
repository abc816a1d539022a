"""Topologies. Only the netconfig command brings one up or alters it."""

from typing import Any

from flask.typing import ResponseReturnValue

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig_webui.api.conditions import IfMatch, etag
from netconfig_webui.api.operations import operation
from netconfig_webui.api.schemas import LIFETIME, body
from netconfig_webui.auth import client

_CHANGE = "sliver dry_run"


@operation("GET /topologies", ops.Topologies, "sliver with_ended")
def list_topologies(sliver: str | None = None, with_ended: bool = False) -> ResponseReturnValue:
    """List your topologies. An administrator who names no sliver gets all that are up."""
    return {"topologies": [each.to_dict() for each in client(sliver).topologies.all(with_ended=with_ended)]}


@operation("GET /topologies/{topology_name}", records.Topology, "sliver in_full")
def get_topology(topology_name: str, sliver: str | None = None, in_full: bool = False) -> ResponseReturnValue:
    """Describe a topology, with its pipes' counters. If none of that name is up, get the last one's final report."""
    topology = client(sliver).topologies.show(topology_name, in_full=in_full)
    return topology.to_dict(), etag(topology.revision)


@operation("GET /topologies/{topology_name}/layout", "Layout", "sliver")
def get_layout(topology_name: str, sliver: str | None = None) -> ResponseReturnValue:
    """Get a topology's nodes and edges as they stand. They stay so until its `changes` grows."""
    return client(sliver).topologies.layout(topology_name)


@operation("POST /topologies/{topology_name}/refresh", records.Topology, _CHANGE, body(lifetime=LIFETIME))
def refresh_topology(
    topology_name: str, if_match: IfMatch, sliver: str | None = None, **options: Any
) -> ResponseReturnValue:
    """Extend a topology: start its lifetime again."""
    topology = client(sliver).topologies.refresh(topology_name, if_match=if_match, **options)
    return topology.to_dict(), etag(None if options.get("dry_run") else topology.revision)


@operation("DELETE /topologies/{topology_name}", records.Topology, _CHANGE)
def take_down_topology(
    topology_name: str, if_match: IfMatch, sliver: str | None = None, dry_run: bool = False
) -> ResponseReturnValue:
    """End a topology and the processes on its hosts, and get its final report."""
    return client(sliver).topologies.down(topology_name, if_match=if_match, dry_run=dry_run).to_dict()
