"""A topology that is up, as text."""

from netconfig.api.render import (
    fidelity_rows,
    format_moment,
    format_result,
    format_time_left,
    mode_rows,
    row,
    table,
    verdict_word,
)
from netconfig.shared.record import Json
from netconfig.shared.records import Topology
from netconfig.shared.units import format_rate, format_size

_MOST_ROWS = 40


def size_of(topology: Topology) -> str:
    counts = ((topology.size[kind], kind) for kind in ("hosts", "routers", "edges"))
    return ", ".join(f"{count} {kind if count != 1 else kind[:-1]}" for count, kind in counts)


def life_of(topology: Topology, now: float) -> str:
    if topology.ended:
        return f"{topology.end} at {format_moment(topology.ended)}"
    return f"expires in {format_time_left(topology.expires, now)}"


def listing(topologies: list[Topology], now: float, *, with_slivers: bool) -> list[str]:
    rows = [
        [
            each.sliver,
            each.name,
            size_of(each),
            verdict_word(each.fidelity, matched=each.packets > 0),
            life_of(each, now),
        ]
        for each in topologies
    ]
    header, first = ["SLIVER", "NAME", "SIZE", "FIDELITY", "STATE"], 0 if with_slivers else 1
    return table(header[first:], [cells[first:] for cells in rows]) if rows else ["no topologies"]


def summary(topology: Topology, now: float) -> list[str]:
    late, drops = topology.lateness_us, {**topology.drops, "want of a route or of hops": topology.unroutable}
    dropped = ", ".join(f"{count} by {cause}" for cause, count in drops.items() if count)
    traffic = f"{topology.packets} packets sent ({format_size(topology.bytes)}), {topology.delivered} delivered"
    machines = (
        row(
            "machine",
            f"{each['name']}: {each['state']}"
            + (f", {each['transit_ns'] // 1000} us away" if each["state"] == "ok" else ""),
        )
        for each in topology.machines
    )
    return [
        f"topology {topology.name}: {size_of(topology)}; seed {topology.seed}; {life_of(topology, now)}",
        *machines,
        row("traffic", traffic + (f"; dropped {dropped}" if dropped else "")),
        row("lateness", f"{late.p50} us median, {late.p99} us p99, {late.max} us max"),
        *fidelity_rows(
            topology.fidelity_reasons, topology.episodes, None if topology.packets else "nothing has been sent"
        ),
        *mode_rows(topology.mode),
    ]


def results(topology: Topology, *, whole: bool) -> list[str]:
    """List what each edge made of its traffic, the busiest first, and then the changes and the files."""
    rows = []
    for edge in sorted(topology.results, key=lambda each: -each.bytes):
        name = f"{edge.source} {'<->' if edge.is_shared else '->'} {edge.target}"
        rows.append([name, str(edge.packets), "; ".join(format_result(edge.result))])
    kept = rows if whole else rows[:_MOST_ROWS]
    lines = ["", *table(["PIPE", "PACKETS", "RESULT"], kept)] if kept else []
    changes = topology.history if whole else topology.history[-_MOST_ROWS:]
    lines += [""] if changes or topology.files else []
    lines += (row("change", f"{each.time - topology.created:.1f} s in: {each.change}") for each in changes)
    lines += (row("file", f"{each.sha256}  {each.path}") for each in topology.files)
    if left_out := len(rows) - len(kept) + len(topology.history) - len(changes):
        lines.append(f"... and {left_out} more: 'topology show {topology.name} --all' lists them")
    return lines


def details(topology: Topology, layout: Json, *, whole: bool) -> list[str]:
    """List the hosts and the pipes: those that have failed first, and then by their traffic."""
    nodes, loads = layout["nodes"], {load[0]: load[1:] for load in topology.loads}

    def state(node: Json) -> str:
        place = layout["radio"] and "at {:g} {:g}".format(*node["position"])
        return ", ".join(
            filter(None, ("" if node["up"] else "failed", node["machine"] and f"on {node['machine']}", place))
        )

    shown = [node for node in nodes if node["host"] or not node["up"]]
    named = [[node["name"], node["address"], state(node)] for node in sorted(shown, key=lambda node: node["up"])]
    ranked = []
    for place, edge in enumerate(layout["edges"]):
        arrow = "<->" if len(edge["pipes"]) == 1 and not edge["one_way"] else "->"
        for back, options in enumerate(edge["pipes"]):
            packets, size, drops, _, rate = loads.get(2 * place + back, (0, 0, 0, 0, 0))
            ends = [nodes[end]["name"] for end in edge["ends"]][:: -1 if back else 1]
            words = "failed" if not edge["up"] else options.removesuffix("seed 0").strip() or "unlimited"
            words += f" ({format_rate(rate)} beside cross traffic)" if rate and layout["cross_traffic"] else ""
            ranked.append(
                ((edge["up"], -size), [f" {arrow} ".join(ends), str(packets), format_size(size), str(drops), words])
            )
    pipes = [cells for _, cells in sorted(ranked, key=lambda each: each[0])]
    lines = [row("radio", f"{layout['radio']['range']:g} m, {layout['radio']['options']}")] if layout["radio"] else []
    if demands := layout["cross_traffic"]:
        pairs = f"{len(demands)} pair{'s' * (len(demands) != 1)}"
        lines.append(row("cross", f"{format_rate(sum(rate for *_, rate in demands))} in all, over {pairs}"))
    for header, rows in ((["NODE", "ADDRESS", ""], named), (["PIPE", "PACKETS", "CARRIED", "DROPS", "OPTIONS"], pipes)):
        kept = rows if whole else rows[:_MOST_ROWS]
        lines += ["", *table(header, kept)] if kept else []
        lines += [f"... and {len(rows) - len(kept)} more: add --all"] if len(kept) < len(rows) else []
    return lines
