"""Sums up a map, for `topology check`."""

import shlex
from collections import Counter
from functools import cache

from netconfig.api.render import format_rate, row
from netconfig.shared.record import Json
from netconfig.tools.maps.graph import neighbours, parts
from netconfig.tools.maps.link_text import Words
from netconfig.tools.maps.map import Map
from netconfig.tools.maps.pipes import EdgePipes

_NAMES_SHOWN = 6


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


def render_counts(counts: Json) -> str:
    names = ("hosts", "routers", "edges", "pipes")
    return ", ".join(f"{counts[name]} {name[:-1] if counts[name] == 1 else name}" for name in names)


def render_summary(network: Map, summary: Json) -> list[str]:
    counts, rates, delays, radio = (summary[key] for key in ("counts", "rate_bps", "delay_ns", "radio"))
    lines = [f"{summary['format']}: {render_counts(counts)}"]
    if radio:
        lines.append(row("radio", f"reaches {radio['range_metres']:g} m"))
    else:
        lines.append(row("parts", "1" if counts["parts"] == 1 else f"{counts['parts']}, with no way between them"))
    if delays:
        unlimited = f"; unlimited pipes: {counts['unlimited_pipes']}" if counts["unlimited_pipes"] else ""
        lines.append(row("rate", _span(*map(format_rate, rates.values())) + unlimited if rates else "unlimited"))
        lines.append(row("delay", _span(*(f"{delay / 1e6:.7g} ms" for delay in delays.values())) + ", one way"))
    names = [node.name for node in network.nodes if node.is_host]
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    lines.append(row("hosts", ", ".join(names[:_NAMES_SHOWN]) + more))
    return [*lines, *(f"note: {note}" for note in summary["notes"])]


def _span(least: str, most: str) -> str:
    return least if least == most else f"{least} to {most}"
