"""Sums up a map, for `topology check`."""

import shlex
from collections import Counter
from functools import cache

from netconfig.shared.record import Json
from netconfig.tools.maps.link_text import Words
from netconfig.tools.maps.map import Map, neighbours, parts
from netconfig.tools.maps.pipes import EdgePipes


def summarise(network: Map, pipes: EdgePipes) -> Json:
    """Rates and delays are the pipes' means."""
    hosts = sum(node.is_host for node in network.nodes)
    radio = network.radio
    links = Counter((edge.link, edge.one_way) for edge in network.edges)
    if radio:
        links[radio.link, True] = hosts
    rates: Counter[int | None] = Counter()
    delays = set()
    for (link, one_way), count in links.items():
        for pipe in pipes.of(link)[: 1 if one_way else 2]:
            rates[pipe.mean_rate_bps] += count
            delays.add(pipe.delay_ns)
    limited = [rate for rate in rates if rate is not None]
    return {
        "format": network.format,
        "counts": {
            "hosts": hosts,
            "routers": len(network.nodes) - hosts,
            "edges": len(network.edges),
            "pipes": rates.total(),
            "unlimited_pipes": rates[None],
            # Who hears whom over a radio changes as they move.
            "parts": None if radio else len(parts(neighbours(len(network.nodes), network.edges))),
        },
        "rate_bps": {"least": min(limited), "most": max(limited)} if limited else None,
        "delay_ns": {"least": min(delays), "most": max(delays)} if delays else None,
        "geographic": network.is_geographic,
        "radio": radio and {"range_metres": radio.range_metres, "link": shlex.join(radio.link)},
        "notes": [*network.notes, *pipes.files.notes],
    }


def list_contents(network: Map, pipes: EdgePipes) -> Json:
    @cache
    def link_fields(link: Words, one_way: bool) -> Json:
        used = pipes.of(link)[: 1 if one_way else 2]
        figures = [{"rate_bps": pipe.mean_rate_bps, "delay_ns": pipe.delay_ns} for pipe in used]
        return {"link": shlex.join(link), "one_way": one_way, "pipes": figures}

    names = [node.name for node in network.nodes]
    return {
        "nodes": [
            {"name": node.name, "host": node.is_host, "position": node.position, "machine": node.machine}
            for node in network.nodes
        ],
        "edges": [
            {"from": names[e.first], "to": names[e.second], "weight": e.weight, **link_fields(e.link, e.one_way)}
            for e in network.edges
        ],
    }


def edge_rates(network: Map, pipes: EdgePipes) -> list[int | None]:
    """Return the rate of each edge's slower direction, or None where it is unlimited."""

    @cache
    def slower(link: Words, one_way: bool) -> int | None:
        rates = (pipe.mean_rate_bps for pipe in pipes.of(link)[: 1 if one_way else 2])
        return min((rate for rate in rates if rate is not None), default=None)

    return [slower(edge.link, edge.one_way) for edge in network.edges]
