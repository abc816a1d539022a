"""Puts links, their changes and their reports into lines of text."""

import math
import time

from netconfig.shared.records import (
    Change,
    Episode,
    Link,
    Mode,
    Pipe,
    PipeResult,
    ProfileUse,
    SimulatedPipe,
    TraceProgress,
)
from netconfig.shared.units import format_duration, format_milliseconds, format_percent, format_rate

_DROP_CAUSES = {"aqm": "queue management", "channel": "the channel", "mtu": "the MTU", "police": "the policer"}
PROFILE_ORIGINS = {
    "stored": "stored by you",
    "site": "this site's",
    "shipped": "shipped with netconfig",
    "file": "your file",
}
_LABEL_WIDTH = 12
_MAX_EPISODES_SHOWN = 5


def render_links(links: list[Link], now: float) -> list[str]:
    lines: list[str] = []
    for link in links:
        lines += ["", link_name(link), *link_rows(link, now)]
    return lines[1:]


def link_rows(link: Link, now: float | None) -> list[str]:
    """Describe a link's settings, counters and fidelity. `now` is None for a link that has ended."""
    return [*_settings(link, now, with_counters=True), *_fidelity(link)]


def render_change(change: Change, now: float) -> list[str]:
    lines = []
    if change.dry_run:
        lines += change.commands
    for link in change.links:
        lines.append(f"{'would have ' if change.dry_run else ''}{change.action} {link_name(link)}")
        if change.action in ("deleted", "removed"):
            lines += _fidelity(link)
        else:
            lines += _settings(link, now, with_counters=False)
    if not change.links:
        lines.append("no links to delete")
    return lines


def format_time_left(expires: int, now: float) -> str:
    """Round down, since the backend has rounded `expires` up."""
    return format_duration(max(0, int(expires - now)))


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in (header, *rows)]


def format_events(pipe: Pipe | SimulatedPipe) -> list[str]:
    """Name what the model did to packets, leaving out what it never did."""
    drops = ", ".join(f"{count} by {_DROP_CAUSES.get(cause, cause)}" for cause, count in pipe.drops.items() if count)
    counts = {
        "marked for congestion": pipe.marked,
        "bleached": pipe.bleached,
        "duplicated": pipe.duplicated,
        "corrupted": pipe.corrupted,
        "reordered": pipe.reordered,
        "retry" if pipe.retries == 1 else "retries": pipe.retries,
    }
    others = ", ".join(f"{count} {event}" for event, count in counts.items() if count)
    return [text for text in (drops and f"dropped {drops}", others) if text]


def format_result(result: PipeResult | None) -> list[str]:
    if result is None or result.throughput_bps is None:
        return []
    carried = f"{format_rate(result.throughput_bps)} over {result.seconds:.4g} s"
    if result.capacity_bps is not None:
        carried += f", {format_percent(round(result.utilisation or 0, 3))} of {format_rate(result.capacity_bps)}"
    lines = [f"{carried}; loss {format_percent(result.loss)}"]
    if (delay := result.queue_delay_ms) and (result.capacity_bps is not None or delay.p99):
        lines.append(f"queueing {delay.p50:.4g} ms median, {delay.p95:.4g} ms p95, {delay.p99:.4g} ms p99")
    return lines


def profile_rows(uses: list[ProfileUse | None]) -> list[str]:
    rows = (row("profile", f"{use.name} ({PROFILE_ORIGINS.get(use.origin, use.origin)})") for use in uses if use)
    return list(dict.fromkeys(rows))


def row(label: str, text: str) -> str:
    return f"  {label:<{_LABEL_WIDTH}}{text}"


def link_name(link: Link) -> str:
    name = f"{link.type} {link.selector}"
    return name if link.run is None else f"run {link.run}: {name}"


def _settings(link: Link, now: float | None, *, with_counters: bool) -> list[str]:
    lines = []
    for direction in ("shared",) if "shared" in link.pipes else ("in", "out"):
        pipe = link.pipes.get(direction)
        lines.append(row(direction.upper(), pipe.options if pipe else "not emulated"))
        if pipe and pipe.mean_rate_bps not in (None, pipe.bandwidth_bps):
            mean = " on average" if pipe.trace_memory_bytes else ""
            lines.append(row("", f"carries {format_rate(pipe.mean_rate_bps)} of full packets{mean}"))
        if pipe and pipe.trace and (with_counters or pipe.trace.phase != "playing"):
            lines.append(row("", _progress(pipe.trace)))
        if pipe and with_counters:
            lines += (row("", text) for text in _counters(pipe))
    lines += profile_rows([pipe.profile for pipe in link.pipes.values()])
    lines.append(row("round trip", format_milliseconds(link.round_trip_ns)))
    # Whoever reads the verdict must know if it was judged by another standard.
    if link.run and link.tolerance_ns and link.tolerance_ns != max(1_000_000, link.round_trip_ns // 50):
        lines.append(row("tolerance", format_milliseconds(link.tolerance_ns)))
    if now is not None and link.expires is None:
        lines.append(row("expires", "with its command"))
    elif now is not None and link.expires is not None:
        lines.append(row("expires", f"{format_moment(link.expires)}, in {format_time_left(link.expires, now)}"))
    return lines


def _progress(trace: TraceProgress) -> str:
    if trace.phase == "missing":
        return "the trace's recording is missing: set the link from its file again"
    place = f"{trace.entries} entries used"
    if trace.position_ns is not None:
        place = f"at {trace.position_ns / 1e9:.1f} s" + (
            f" of {trace.length_ns / 1e9:.1f} s" if trace.length_ns else ""
        )
    if trace.phase == "waiting":
        place = "waits for " + ("the first packet" if trace.started is None else format_moment(int(trace.started)))
    facts = [
        *([] if trace.state is None else [f"state {trace.state}"]),
        *([] if trace.rate_bps is None else [format_rate(trace.rate_bps)]),
        *([f"delay {format_milliseconds(round(trace.delay_ns, -3))}"] if trace.delay_ns else []),
        *([f"loss {format_percent(trace.loss)}"] if trace.loss else []),
    ]
    return f"trace {'ended, ' if trace.phase == 'ended' else ''}{place}" + (f": {', '.join(facts)}" if facts else "")


def _counters(pipe: Pipe) -> list[str]:
    if not pipe.packets:
        return []
    traffic = f"{pipe.packets} {'packet' if pipe.packets == 1 else 'packets'}, {pipe.bytes} bytes"
    traffic = "; ".join([traffic, *format_events(pipe)])
    if pipe.queued_packets:
        traffic += f"; {pipe.queued_packets} queued"
    late = pipe.lateness_us
    return [
        traffic,
        *format_result(pipe.result),
        f"lateness {late.p50} us median, {late.p99} us p99, {late.max} us max",
    ]


def _fidelity(link: Link) -> list[str]:
    unused = f"this link has matched nothing since {format_moment(link.counted_since)}"
    return fidelity_rows(link.fidelity_reasons, link.episodes, None if link.matched else unused)


def fidelity_rows(reasons: list[str], episodes: list[Episode], unused: str | None) -> list[str]:
    """Give the verdict and its reasons. `unused` is the remark that there has been no traffic, if so."""
    findings = [*reasons, *map(_episode, episodes[-_MAX_EPISODES_SHOWN:]), *([unused] if unused else [])]
    first, *others = findings or ["the emulator kept up"]
    word = verdict_word("degraded" if reasons else "ok", matched=not unused)
    return [row("fidelity", f"{word}: {first}"), *(row("", finding) for finding in others)]


def verdict_word(fidelity: str, *, matched: bool) -> str:
    """Name the verdict. With no traffic there has been no experiment to call ok."""
    return "unused" if fidelity == "ok" and not matched else fidelity


def _episode(episode: Episode) -> str:
    end = "until now" if episode.end is None else f"to {format_moment(math.ceil(episode.end))}"
    when = f"from {format_moment(int(episode.start))} {end}"
    if episode.packets is None and episode.start == episode.end:
        return f"{episode.cause.replace('_', ' ')}: noticed at {format_moment(int(episode.start))}"
    if episode.packets is None:
        return f"not emulated {when}"
    packets = f"{episode.packets} {'packet' if episode.packets == 1 else 'packets'}"
    return f"{episode.cause.replace('_', ' ')}: {packets} {when}"


def format_moment(unix_seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(unix_seconds))


def mode_rows(mode: Mode) -> list[str]:
    """Say what has emulated, unless it was the node's service."""
    how = {"private": "in a user namespace", "private-root": "started as root"}
    return [row("mode", f"private, with no service: {how[mode]}")] if mode in how else []
