"""The Python API. The `netconfig` command is a thin layer over it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from netconfig.api.admin import Admin
from netconfig.api.backend import Backend, IfMatch, Lifetime, find_backend, lifetime_text, numeric, revisions, sudo_uid
from netconfig.api.channel import find_socket, is_vsys
from netconfig.api.experiments import Experiments
from netconfig.api.load import Load
from netconfig.api.logins import Logins
from netconfig.api.monitoring import Monitoring
from netconfig.api.tracing import Tracing
from netconfig.api.user_files import UserFiles
from netconfig.shared import operations as ops
from netconfig.shared.errors import (
    InvalidInputError,
    LinkNotFoundError,
    NetconfigError,
    NotPermittedError,
    UnavailableError,
    quote,
)
from netconfig.shared.links.words import link_words
from netconfig.shared.names import resolve_sliver
from netconfig.shared.records import Change, Fate, Link, Profile, ProfileChange, Simulation

if TYPE_CHECKING:
    from netconfig.api.offline import OfflineLink
    from netconfig.api.topologies import Topologies

OnOffline = Callable[[NetconfigError], object]


class Client(Experiments, Monitoring, Logins, Tracing):
    """Acts on one sliver's links and profiles. It holds no connection, so it can be kept and shared between threads.

    `socket_path` defaults to `$NETCONFIG_SOCKET`, or else the channel that is there. Where no service is installed,
    runs and topologies start a private backend. `sliver`, a user's name or uid, is for root only; under sudo it
    defaults to the user who ran sudo. `timeout` is in seconds, for each reply.

    With a `token`, the client acts for its owner. It then reads no file that a link or profile names, since the words
    may be a stranger's: `files` gives their texts, by name.

    `on_progress` is called during a trace's upload, with the bytes that have arrived and those of the whole.
    """

    def __init__(
        self,
        *,
        socket_path: str | os.PathLike[str] | None = None,
        sliver: str | int | None = None,
        timeout: float = 60,
        token: str | None = None,
        files: Mapping[str, str] | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> None:
        if socket_path is None and token is None:
            backend = find_backend(timeout, on_progress)
        else:
            path = find_socket() if socket_path is None else os.fspath(socket_path)
            backend = Backend(path, None, timeout, token, on_progress)
        # On a sliver's own channel, the directory says who calls.
        by_default = None if is_vsys(backend.path) or token is not None else sudo_uid()
        self._backend = backend.acting_for(by_default if sliver is None else resolve_sliver(sliver))
        self._files = {} if files is None and token is not None else files

    @property
    def sliver(self) -> str | None:
        """The sliver that root acts for, or None when the caller acts for itself."""
        return self._backend.sliver

    @property
    def admin(self) -> Admin:
        """The administrator's requests, for root."""
        return Admin(self._backend)

    @property
    def topologies(self) -> Topologies:
        """Whole networks, on whose hosts programs run."""
        from netconfig.api.topologies import Topologies

        return Topologies(self._backend)

    def configure(
        self,
        type: str,
        selector: str | int,
        link: str | Sequence[str],
        *,
        lifetime: Lifetime | None = None,
        if_match: IfMatch = None,
        keeps_expiry: bool = False,
        keeps_profile: bool = False,
        dry_run: bool = False,
    ) -> Change:
        """Create a link, or change it in place.

        `type` is "client", "server" or "service". `selector` and `link` are written as for the command, such as
        "80,443@example.org" and "IN bw 6Mbit/s OUT delay 20ms". `lifetime` is a text such as "2h", a number of
        seconds or a timedelta. With `if_match`, a link whose `revision` is another raises ConflictError.

        `keeps_expiry` and `keeps_profile` let a link that exists keep its end and its profile's name, unless new
        ones are given.
        """
        request = ops.Configure(
            type=type,
            selector=numeric(selector),
            lifetime=lifetime_text(lifetime),
            if_match=revisions(if_match),
            keeps_expiry=keeps_expiry,
            keeps_profile=keeps_profile,
            dry_run=dry_run,
        )
        return self._configure(request, link)

    def refresh(
        self,
        type: str,
        selector: str | int,
        *,
        lifetime: Lifetime | None = None,
        if_match: IfMatch = None,
        dry_run: bool = False,
    ) -> Change:
        """Start a link's lifetime again."""
        request = ops.Refresh(type=type, selector=numeric(selector), lifetime=lifetime_text(lifetime), dry_run=dry_run)
        return self._backend.call(request.replace(if_match=revisions(if_match)))

    def reset(
        self,
        type: str,
        selector: str | int,
        *,
        lifetime: Lifetime | None = None,
        if_match: IfMatch = None,
        dry_run: bool = False,
    ) -> Change:
        """Start a link's counters and fidelity report again. Its expiry stays unless a lifetime is given."""
        request = ops.Reset(type=type, selector=numeric(selector), lifetime=lifetime_text(lifetime), dry_run=dry_run)
        return self._backend.call(request.replace(if_match=revisions(if_match)))

    def delete(self, type: str, selector: str | int, *, if_match: IfMatch = None, dry_run: bool = False) -> Change:
        """Remove a link. The change holds its last report."""
        request = ops.Delete(type=type, selector=numeric(selector), if_match=revisions(if_match), dry_run=dry_run)
        return self._backend.call(request)

    def delete_all(self, *, dry_run: bool = False) -> Change:
        """Remove all of the sliver's links, if it has any."""
        return self._backend.call(ops.DeleteAll(dry_run=dry_run))

    def links(self) -> list[Link]:
        """Return the sliver's links, in order of precedence."""
        return self.links_and_notes()[0]

    def links_and_notes(self) -> tuple[list[Link], list[str]]:
        """Return the links, and what the backend has to say of the sliver, such as that it is suspended."""
        reply = self._backend.call(ops.ShowLinks())
        return reply.links, reply.notes

    def ipfw_rules(self) -> list[str]:
        """Return the sliver's rules, as the lines that `ipfw show` prints."""
        return self._backend.call(ops.ShowRules()).rules

    def ipfw_pipes(self) -> list[str]:
        """Return the sliver's pipes, as the lines that `ipfw pipe show` prints."""
        return self._backend.call(ops.ShowPipes()).pipes

    @contextmanager
    def temporary_link(
        self, type: str, selector: str | int, link: str | Sequence[str], *, lifetime: Lifetime | None = None
    ) -> Iterator[Link]:
        """Hold a link for the length of a `with` block, then remove it, or put back the link that it replaced.

        `lifetime` bounds how long it stays if the program is killed inside the block.
        """
        request = ops.Configure(
            type=type, selector=numeric(selector), lifetime=lifetime_text(lifetime), with_replaced_files=True
        )
        change = self._configure(request, link)
        (temporary,) = change.links
        try:
            yield temporary
        finally:
            self._withdraw(temporary, change.replaced, change.replaced_files)

    def profiles(self, *, on_offline: OnOffline | None = None) -> list[Profile]:
        """Return the profile that each name stands for: the sliver's own, else the site's, else a shipped one.

        If no backend serves the caller, the stored ones are left out, and `on_offline` is called with the reason.
        Where no service is installed, there are none to leave out.
        """
        try:
            return self._backend.call(ops.ListProfiles()).profiles
        except (UnavailableError, NotPermittedError) as error:
            if self._backend.token is not None:
                raise
            from netconfig.api.offline import list_profiles

            if on_offline and not self._backend.private:
                on_offline(error)
            return list_profiles()

    def profile(self, name: str | os.PathLike[str], *, on_offline: OnOffline | None = None) -> Profile:
        """Return what `profile NAME` would give a link. Like `profiles`, it does without a backend if it must."""
        name = os.fspath(name)
        try:
            return self._backend.call_with_files(ops.ShowProfile(name=name), UserFiles([name], self._files)).profile
        except (UnavailableError, NotPermittedError) as error:
            if self._backend.token is not None:
                raise
            from netconfig.api.offline import show_profile

            if on_offline and not self._backend.private:
                on_offline(error)
            return show_profile(name)

    def add_profile(self, name: str, file: str | os.PathLike[str], *, dry_run: bool = False) -> ProfileChange:
        """Store a profile file under a name, with the tables that it cites, or replace the one of that name."""
        files, path = UserFiles([], self._files), os.fspath(file)
        if not files.read_profile(path):
            message = f"there is no file {quote(path)}: give the profile's name, and then its file's path"
            raise InvalidInputError("bad_profile", message)
        return self._backend.call_with_files(ops.AddProfile(name=name, dry_run=dry_run), files)

    def delete_profile(self, name: str, *, dry_run: bool = False) -> ProfileChange:
        """Remove a stored profile. Links that were set from it stay as they are."""
        return self._backend.call(ops.DeleteProfile(name=name, dry_run=dry_run))

    def simulate(self, link: str | Sequence[str], load: Load | None = None, *, seed: int | None = None) -> Simulation:
        """Offer a load to each of a link's pipes, in virtual time. It needs no backend, except for stored profiles."""
        from netconfig.api.simulation import simulate

        return simulate(self._resolve(link, seed), load or Load())

    def fates(self, link: str | Sequence[str], load: Load | None = None, *, seed: int | None = None) -> Iterator[Fate]:
        """Simulate, and give each packet's fate as it comes: pipe by pipe, in order of sending."""
        from netconfig.api.simulation import fate_lines

        return (
            Fate.from_dict(json.loads(line))
            for line in fate_lines(self._resolve(link, seed), load or Load(), as_json=True)
        )

    def write_fates(
        self,
        file: TextIO,
        link: str | Sequence[str],
        load: Load | None = None,
        *,
        seed: int | None = None,
        as_json: bool = False,
    ) -> dict[str, str]:
        """Write the fates as lines of CSV or JSON, which is much faster. Return each pipe's options, with its seed."""
        from netconfig.api.simulation import fate_lines

        resolved = self._resolve(link, seed)
        file.writelines(fate_lines(resolved, load or Load(), as_json=as_json))
        return {direction: settings.options for direction, settings in resolved.pipes.items()}

    def _resolve(self, link: str | Sequence[str], seed: int | None) -> OfflineLink:
        from netconfig.api.offline import resolve_link

        notes: list[str] = []
        resolved = resolve_link(link_words(link, notes), seed, self._backend)
        resolved.notes[:0] = notes
        return resolved

    def _configure(self, request: ops.Configure, link: str | Sequence[str]) -> Change:
        notes: list[str] = []
        words = link_words(link, notes)
        files = UserFiles(words, self._files)
        files.notes += notes
        return self._backend.call_with_files(request.replace(words=words), files)

    def _withdraw(self, temporary: Link, replaced: Link | None, tables: dict[str, str]) -> None:
        # The reported selector is numeric, so this finds the link even if a host's name has moved since.
        if replaced and replaced.expires and (seconds_left := int(replaced.expires - time.time())) > 0:
            words = [word for direction, pipe in replaced.pipes.items() for word in (direction, *pipe.options.split())]
            request = ops.Configure(type=replaced.type, selector=replaced.selector, words=words, files=tables)
            try:
                self._backend.call(request.replace(lifetime=lifetime_text(seconds_left)))
            except NotPermittedError:
                # A stricter policy may no longer give that much time.
                self._backend.call(request)
        else:
            with suppress(LinkNotFoundError):
                self.delete(temporary.type, temporary.selector)
