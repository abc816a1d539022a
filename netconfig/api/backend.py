"""Builds requests and turns replies into results or exceptions, for every part of the API."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeAlias

from netconfig.api.channel import DEFAULT_SOCKET, exchange, find_socket, sign_of_service
from netconfig.shared.errors import NetconfigError, backend_error
from netconfig.shared.names import resolve_selector
from netconfig.shared.operations import WITHOUT_SERVICE, Reply, Request
from netconfig.shared.protocol import explaining_silence, unavailable
from netconfig.shared.records import Change, ProfileChange

if TYPE_CHECKING:
    from datetime import timedelta

    from netconfig.api.private import PrivateBackend
    from netconfig.api.transfer import OnProgress, ReadPart
    from netconfig.api.user_files import UserFiles

Lifetime: TypeAlias = "str | int | timedelta"
# A revision or several, "*" for any, or "absent".
IfMatch: TypeAlias = "str | Sequence[str] | None"

_NEEDS_SERVICE = (
    "this needs netconfig's service, which is not installed here. Without it, you can use 'netconfig run --server', "
    "'netconfig topology', and under sudo a plain 'netconfig run'"
)


class Backend:
    """Where requests go, and the sliver that they name, if any. With `private`, they start their backend themselves."""

    def __init__(
        self,
        path: str,
        sliver: str | None,
        timeout: float,
        token: str | None = None,
        on_progress: OnProgress | None = None,
        private: PrivateBackend | None = None,
    ) -> None:
        self.path = path
        self.sliver = sliver
        self.timeout = timeout
        self.token = token
        self.on_progress = on_progress
        self.private = private

    def acting_for(self, sliver: str | None) -> Backend:
        return Backend(self.path, sliver, self.timeout, self.token, self.on_progress, self.private)

    def require_service(self) -> None:
        if self.private:
            raise unavailable(_NEEDS_SERVICE)

    def kept_running(self) -> AbstractContextManager[None]:
        """Keep a private backend, and what has been uploaded to it, from one request of the block to the next."""
        return self.private.leased() if self.private else nullcontext()

    @contextmanager
    def for_runs(self, *, are_plain: bool) -> Iterator[Backend]:
        """Give a backend that stays for the block. Runs without a server need one that has the machine's interfaces."""
        backend = self
        if self.private and are_plain:
            private = self.private.for_interfaces()
            backend = Backend(private.socket_path, self.sliver, self.timeout, None, self.on_progress, private)
        with backend.kept_running():
            yield backend

    def call(self, request: Request[Reply], descriptors: Sequence[int] = ()) -> Reply:
        if not isinstance(request, WITHOUT_SERVICE):
            self.require_service()
        fields = {"op": request.op, **vars(request), "sliver": self.sliver}
        with self.kept_running(), explaining_silence(may_change=request.may_change):
            reply = exchange(self.path, fields, self.timeout, self.token, descriptors, request.is_repeatable)
        if not reply.pop("ok"):
            raise backend_error(**reply["error"])
        del reply["version"]
        result: Reply = request.reply_type.from_dict(reply)
        return result

    def call_with_files(self, request: Request[Reply], files: UserFiles) -> Reply:
        """Send the request again with each file and recording that the backend asks for."""
        reply = self.with_uploads(lambda: files.supply(lambda: self.call(files.attach_to(request))), files.recordings)
        if isinstance(reply, Change | ProfileChange):
            reply.notes[:0] = files.notes
        return reply

    def with_uploads(self, attempt: Callable[[], Reply], recordings: Mapping[str, tuple[int, ReadPart]]) -> Reply:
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
        from netconfig.api.transfer import upload

        upload(self, sha256, size, read, self.on_progress)


def find_backend(timeout: float, on_progress: OnProgress | None = None) -> Backend:
    """Return the service or, only if there is no sign of one, the caller's private backend."""
    path = find_socket()
    if path != DEFAULT_SOCKET or os.environ.get("NETCONFIG_SOCKET") or sign_of_service():
        return Backend(path, None, timeout, on_progress=on_progress)
    from netconfig.api.private import PrivateBackend

    private = PrivateBackend.for_topologies()
    return Backend(private.socket_path, None, timeout, on_progress=on_progress, private=private)


def sudo_uid() -> str | None:
    """Return the uid of the user who has started this process with sudo."""
    uid = os.environ.get("SUDO_UID", "")
    return uid if os.geteuid() == 0 and uid not in ("", "0") else None


def numeric(selector: str | int) -> str:
    return resolve_selector(str(selector))


def revisions(if_match: IfMatch) -> list[str] | None:
    if if_match is None:
        return None
    return [if_match] if isinstance(if_match, str) else list(if_match)


def lifetime_text(lifetime: Lifetime | None) -> str | None:
    if lifetime is None or isinstance(lifetime, str):
        return lifetime
    seconds = lifetime if isinstance(lifetime, int | float) else lifetime.total_seconds()
    return f"{seconds:.0f}s"
