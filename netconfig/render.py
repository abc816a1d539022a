"""Puts reports into words."""

import time

from netconfig.reports import Change, Link, Pipe

_PROFILE_ORIGINS = {"site": "this site's", "shipped": "shipped with netconfig", "file": "your file"}
_TIME_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
_LABEL_WIDTH = 12
_MAX_GAPS_SHOWN = 3


def render_links(links: list[Link], now: float) -> list[str]:
    lines: list[str] = []
    for link in links:
        lines += ["", _name(link), *_settings(link, now, with_counters=True), *_fidelity(link)]
    return lines[1:]


def render_change(change: Change, now: float) -> list[str]:
    lines = []
    if change.dry_run:
        lines += change.commands
    for link in change.links:
        lines.append(f"{'would have ' if change.dry_run else ''}{change.action} {_name(link)}")
        if change.action == "deleted":
            lines += _fidelity(link)
        else:
            lines += _settings(link, now, with_counters=False)
    if not change.links:
        lines.append("no links to delete")
    lines += (f"note: {note}" for note in change.notes)
    if change.dry_run:
        lines.append("dry run: nothing was changed")
    return lines


def format_duration(seconds: int) -> str:
    """Give the two largest units, such as `1 h 30 min`."""
    parts: list[str] = []
    for unit, length in _TIME_UNITS:
        count, seconds = divmod(seconds, length)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"


def _name(link: Link) -> str:
    return f"{link.type} {link.selector}"


def _settings(link: Link, now: float, *, with_counters: bool) -> list[str]:
    lines = []
    for direction in ("shared",) if "shared" in link.pipes else ("in", "out"):
        pipe = link.pipes.get(direction)
        lines.append(_row(direction.upper(), pipe.options if pipe else "not emulated"))
        if pipe and with_counters:
            lines += (_row("", text) for text in _counters(pipe))
    profiles = (pipe.profile for pipe in link.pipes.values() if pipe.profile)
    lines += dict.fromkeys(_row("profile", f"{p.name} ({_PROFILE_ORIGINS.get(p.origin, p.origin)})") for p in profiles)
    milliseconds = f"{link.round_trip_ns / 1e6:.6f}".rstrip("0").rstrip(".")
    lines.append(_row("round trip", f"{milliseconds} ms"))
    lines.append(_row("expires", f"{_moment(link.expires)}, in {format_duration(max(0, round(link.expires - now)))}"))
    return lines


def _counters(pipe: Pipe) -> list[str]:
    if not pipe.packets:
        return []
    traffic = f"{pipe.packets} {'packet' if pipe.packets == 1 else 'packets'}, {pipe.bytes} bytes"
    if drops := ", ".join(f"{count} by {cause}" for cause, count in pipe.drops.items() if count):
        traffic += f"; dropped {drops}"
    if pipe.queued_packets:
        traffic += f"; {pipe.queued_packets} queued"
    late = pipe.lateness_us
    return [traffic, f"lateness {late.p50} us median, {late.p99} us p99, {late.max} us max"]


def _fidelity(link: Link) -> list[str]:
    findings = list(link.fidelity_reasons)
    findings += (
        f"not emulated from {_moment(gap.start)} " + ("until now" if gap.end is None else f"to {_moment(gap.end)}")
        for gap in link.gaps[-_MAX_GAPS_SHOWN:]
    )
    if not link.matched:
        findings.append(f"this link has matched nothing since {_moment(link.counted_since)}")
    first, *others = findings or ["the emulator kept up"]
    return [_row("fidelity", f"{link.fidelity}: {first}"), *(_row("", finding) for finding in others)]


def _moment(unix_seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(unix_seconds))


def _row(label: str, text: str) -> str:
    return f"  {label:<{_LABEL_WIDTH}}{text}"
