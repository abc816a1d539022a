"""Builds requests and turns replies into results or exceptions, for every part of the API."""

from __future__ import annotations

from netconfig.channel import exchange
from netconfig.errors import InvalidInputError, NetconfigError, backend_error
from netconfig.names import resolve_selector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from datetime import timedelta

    from netconfig.reports import Json
    from netconfig.transfer import OnProgress, ReadPart
    from netconfig.user_files import UserFiles

    Lifetime = str | int | timedelta


class Backend:
    """Where requests go, and the sliver that they name, if any."""

    def __init__(
        self,
        path: str,
        sliver: str | None,
        timeout: float,
        token: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.path = path
        self.sliver = sliver
        self.timeout = timeout
        self.token = token
        self.on_progress = on_progress

    def acting_for(self, sliver: str | None) -> Backend:
        return Backend(self.path, sliver, self.timeout, self.token, self.on_progress)

    def call(self, request: Json, descriptors: Sequence[int] = ()) -> Json:
        reply = exchange(self.path, request | {"sliver": self.sliver}, self.timeout, self.token, descriptors)
        if not reply["ok"]:
            raise backend_error(**reply["error"])
        return {name: value for name, value in reply.items() if name not in ("version", "ok")}

    def call_with_files(self, request: Json, files: UserFiles) -> Json:
        def attempt() -> Json:
            return self.call(request | files.request_fields())

        reply = self.with_uploads(lambda: files.supply(attempt), files.recordings)
        return reply | {"notes": [*files.notes, *reply["notes"]]} if "notes" in reply else reply

    def with_uploads(self, attempt: Callable[[], Json], recordings: Mapping[str, tuple[int, ReadPart]]) -> Json:
        """Repeat `attempt` for as long as it fails for want of a recording that is here, with its size."""
        uploads = 0
        while True:
            try:
                return attempt()
            except NetconfigError as error:
                # Each may be asked for twice, if another request lets go of it just then.
                if (wanted := error.details.get("recording", "")) not in recordings or uploads >= 2 * len(recordings):
                    raise
                self.upload(wanted, *recordings[wanted])
                uploads += 1

    def upload(self, sha256: str, size: int, read: ReadPart) -> None:
        from netconfig.transfer import upload

        upload(self.call, sha256, size, read, self.on_progress)


def link_words(link: str | Sequence[str]) -> list[str]:
    words = _split_words(link) if isinstance(link, str) else list(map(str, link))
    if "netem" not in map(str.lower, words):
        return words
    from netconfig.formats.netem import expand_netem

    return expand_netem(words)


def link_key(type: str, selector: str | int) -> Json:
    return {"type": type, "selector": resolve_selector(str(selector))}


def link_request(op: str, type: str, selector: str | int, lifetime: Lifetime | None, dry_run: bool) -> Json:
    return {"op": op, **link_key(type, selector), "dry_run": dry_run, **lifetime_field(lifetime)}


def lifetime_field(lifetime: Lifetime | None) -> Json:
    if lifetime is None:
        return {}
    if isinstance(lifetime, str):
        return {"lifetime": lifetime}
    seconds = lifetime if isinstance(lifetime, int | float) else lifetime.total_seconds()
    return {"lifetime": f"{seconds:.0f}s"}


def _split_words(link: str) -> list[str]:
    import shlex

    try:
        return shlex.split(link)
    except ValueError as error:
        message = f"the link cannot be split into words ({error}): mend its quotes, or pass a list of words"
        raise InvalidInputError("bad_link", message) from None
