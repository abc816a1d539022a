"""`netconfig profile`"""

from netconfig.api.render import PROFILE_ORIGINS, row, table
from netconfig.cli.arguments import Invocation
from netconfig.cli.printing import print_note
from netconfig.shared.errors import NetconfigError
from netconfig.shared.records import Profile, ProfileChange
from netconfig.shared.units import format_milliseconds, format_percent, format_rate

_FIGURES = ("down", "up", "round trip", "loss")


def list_all(invocation: Invocation) -> None:
    profiles = invocation.client().profiles(on_offline=_note_offline)
    rows = [[each.name, *_figures(each), each.origin, _remark(each)] for each in profiles]
    lines = table(["name", *_FIGURES, "origin", "description"], rows)
    invocation.print({"profiles": [profile.to_dict() for profile in profiles]}, lines)


def show(invocation: Invocation) -> None:
    profile = invocation.client().profile(invocation.words[0], on_offline=_note_offline)
    heading = f"{profile.name} ({PROFILE_ORIGINS.get(profile.origin, profile.origin)})"
    invocation.print({"profile": profile.to_dict()}, [heading, *_details(profile)])


def add(invocation: Invocation) -> None:
    name, file = invocation.words
    _print_change(invocation, invocation.client().add_profile(name, file, dry_run=invocation.dry_run))


def delete(invocation: Invocation) -> None:
    _print_change(invocation, invocation.client().delete_profile(invocation.words[0], dry_run=invocation.dry_run))


def _print_change(invocation: Invocation, change: ProfileChange) -> None:
    details = [] if change.action == "deleted" else _details(change.profile)
    heading = invocation.did(f"{change.action} profile {change.profile.name}")
    invocation.print(change.to_dict(), [heading, *details], change.notes)


def _note_offline(reason: NetconfigError) -> None:
    print_note(f"note: stored profiles are left out, as no backend can give them ({reason.code})")


def _details(profile: Profile) -> list[str]:
    rows = {
        "description": profile.description,
        "source": profile.source,
        **{direction.upper(): options or "no options" for direction, options in profile.pipes.items()},
        **dict(zip(_FIGURES, _figures(profile), strict=True)),
    }
    return [row(label, text) for label, text in rows.items() if text]


def _figures(profile: Profile) -> tuple[str, str, str, str]:
    if profile.problem:
        return "-", "-", "-", "-"
    down, up = _rate(profile, "in", profile.down_bps), _rate(profile, "out", profile.up_bps)
    losses = dict.fromkeys(map(format_percent, (profile.down_loss, profile.up_loss)))
    shared = "shared" in profile.pipes
    return down, "shared" if shared else up, format_milliseconds(round(profile.round_trip_ns, -3)), " / ".join(losses)


def _rate(profile: Profile, direction: str, rate: int | None) -> str:
    if not profile.pipes.keys() & {direction, "shared"}:
        return "not emulated"
    return "needs bw" if profile.needs_rate and rate is None else format_rate(rate)


def _remark(profile: Profile) -> str:
    return f"cannot be used: {profile.problem}" if profile.problem else profile.description
