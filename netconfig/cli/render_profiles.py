"""Puts profiles into words."""

from netconfig.api.render import PROFILE_ORIGINS, format_milliseconds, format_percent, format_rate, row
from netconfig.shared.records import Profile, ProfileChange

_HEADINGS = ("name", "down", "up", "round trip", "loss", "origin", "description")


def render_profile_table(profiles: list[Profile]) -> list[str]:
    rows = [
        _HEADINGS,
        *((each.name, *_figures(each), each.origin, _remark(each)) for each in profiles),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]


def render_profile(profile: Profile) -> list[str]:
    return [f"{profile.name} ({PROFILE_ORIGINS.get(profile.origin, profile.origin)})", *_details(profile)]


def render_profile_change(change: ProfileChange) -> list[str]:
    lines = [f"{'would have ' if change.dry_run else ''}{change.action} profile {change.profile.name}"]
    if change.action != "deleted":
        lines += _details(change.profile)
    lines += (f"note: {note}" for note in change.notes)
    return [*lines, "dry run: nothing was changed"] if change.dry_run else lines


def _details(profile: Profile) -> list[str]:
    rows = {
        "description": profile.description,
        "source": profile.source,
        **{direction.upper(): options or "no options" for direction, options in profile.pipes.items()},
        **dict(zip(_HEADINGS[1:], _figures(profile), strict=False)),
    }
    return [row(label, text) for label, text in rows.items() if text]


def _figures(profile: Profile) -> tuple[str, str, str, str]:
    if profile.problem:
        return "-", "-", "-", "-"
    down, up = _rate(profile, "in", profile.down_bps), _rate(profile, "out", profile.up_bps)
    losses = dict.fromkeys(map(format_percent, (profile.down_loss, profile.up_loss)))
    shared = "shared" in profile.pipes
    return down, "shared" if shared else up, format_milliseconds(profile.round_trip_ns), " / ".join(losses)


def _rate(profile: Profile, direction: str, rate: int | None) -> str:
    if not profile.pipes.keys() & {direction, "shared"}:
        return "not emulated"
    return "needs bw" if profile.needs_rate and rate is None else format_rate(rate)


def _remark(profile: Profile) -> str:
    return f"cannot be used: {profile.problem}" if profile.problem else profile.description
