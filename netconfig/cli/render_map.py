"""A map's summary as lines of text."""

from netconfig.api.render import row
from netconfig.shared.record import Json
from netconfig.shared.units import format_rate
from netconfig.tools.maps.map import Map

_NAMES_SHOWN = 6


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
