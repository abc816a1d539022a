"""The administrator's part of the API."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from netconfig.api.backend import Backend, IfMatch, numeric, revisions
from netconfig.api.output_file import OutputFile
from netconfig.shared import operations as ops
from netconfig.shared.errors import InvalidInputError, NetconfigError, UnavailableError, quote
from netconfig.shared.links.words import link_words
from netconfig.shared.names import resolve_sliver
from netconfig.shared.protocol import unavailable
from netconfig.shared.records import (
    AuditPage,
    Backup,
    Change,
    EntryChange,
    EntryPage,
    Forgotten,
    NodeUsage,
    Reload,
    Restore,
    Ruleset,
    SliverChange,
)

_COPY_BYTES = 1024 * 1024
# A backup may hold many gigabytes of traces.
_BACKUP_SECONDS = 3600


class Admin:
    """What `Client.admin` gives. It is for root, on the node's socket. A sliver is a name or a uid."""

    def __init__(self, backend: Backend) -> None:
        # Under sudo the client names the caller's sliver, which is not what an administrator's request is about.
        self._backend = backend.acting_for(None)

    def slivers(
        self, *, search: str | None = None, sort: str | None = None, offset: int | None = None, limit: int | None = None
    ) -> NodeUsage:
        """Return every sliver, or a page of them, with its load, use and limits, and the node's totals.

        `sort` is "name", or "throughput" or "packets" for the greatest load first.
        """
        return self._backend.call(ops.ListSlivers(search=search, sort=sort, offset=offset, limit=limit))

    def ruleset(self, *, offset: int | None = None, limit: int | None = None) -> Ruleset:
        """Return the installed rules and pipes: the administrator's, and those of up to 20 slivers."""
        return self._backend.call(ops.ShowRuleset(offset=offset, limit=limit))

    def audit(
        self,
        sliver: str | int | None = None,
        *,
        search: str | None = None,
        action: str | None = None,
        actor: str | None = None,
        link: str | None = None,
        since: float | None = None,
        until: float | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> AuditPage:
        """Return a page of the audit log: 100 entries, or `limit` up to 1000. Times are in Unix seconds."""
        request = ops.ShowAudit(
            search=search,
            action=action,
            actor=actor,
            link=link,
            since=None if since is None else int(since),
            until=None if until is None else int(until),
            before=before,
            limit=limit,
        )
        return self._backend.call(request) if sliver is None else self._about(sliver, request)

    def remove(
        self,
        sliver: str | int,
        type: str | None = None,
        selector: str | int | None = None,
        *,
        run: int | None = None,
        if_match: IfMatch = None,
        dry_run: bool = False,
    ) -> Change:
        """Remove one of a sliver's links, or one run's, or with neither all of them. No process is ended."""
        if (type is None) != (selector is None):
            raise InvalidInputError("usage", "a link is named by its type and its selector: give both")
        ports = "" if selector is None else numeric(selector)
        request = ops.Remove(type=type or "", selector=ports, run=run, if_match=revisions(if_match), dry_run=dry_run)
        return self._about(sliver, request)

    def suspend(self, sliver: str | int, reason: str | None = None, *, dry_run: bool = False) -> SliverChange:
        """Stop emulating a sliver's links, and refuse it new ones. The sliver is shown the reason."""
        return self._about(sliver, ops.Suspend(reason=reason or "", dry_run=dry_run))

    def resume(self, sliver: str | int, *, dry_run: bool = False) -> SliverChange:
        return self._about(sliver, ops.Resume(dry_run=dry_run))

    def entries(
        self,
        *,
        search: str | None = None,
        match: str | None = None,
        offset: int | None = None,
        limit: int | None = None,
    ) -> EntryPage:
        """Return 100 of the router's entries, or `limit` up to 200, the most specific first. `match` picks one."""
        return self._backend.call(ops.ListEntries(search=search, match=match, offset=offset, limit=limit))

    def set_entry(
        self,
        match: str,
        options: str | Sequence[str],
        *,
        replaces: str | None = None,
        if_match: IfMatch = None,
        dry_run: bool = False,
    ) -> EntryChange:
        """Add an entry, or change it in place. `replaces` is the match of an entry that goes in the same step."""
        request = ops.SetEntry(match=match, words=link_words(options), replaces=replaces, dry_run=dry_run)
        return self._backend.call(request.replace(if_match=revisions(if_match)))

    def delete_entry(self, match: str, *, if_match: IfMatch = None, dry_run: bool = False) -> EntryChange:
        return self._backend.call(ops.DeleteEntry(match=match, if_match=revisions(if_match), dry_run=dry_run))

    def zero_entries(self, *, dry_run: bool = False) -> EntryChange:
        return self._backend.call(ops.ZeroEntries(dry_run=dry_run))

    def enable_entries(self, enabled: bool = True, *, dry_run: bool = False) -> EntryChange:
        """Turn the whole table on or off. Its entries stay."""
        return self._backend.call((ops.EnableEntries if enabled else ops.DisableEntries)(dry_run=dry_run))

    def backup(self, file: str | os.PathLike[str] | None = None, *, dry_run: bool = False) -> Backup:
        """Have the backend write a backup while it serves, and copy that to `file`, for its owner's eyes only."""
        output = None if file is None else OutputFile(file, "backup", mode=0o600)
        reply = self._patient().call(ops.BackUp(dry_run=dry_run))
        if file is not None and _is_in_state(file, reply.path):
            raise InvalidInputError("bad_file", f"{quote(os.fspath(file))} is among netconfigd's files: name another")
        if output and not dry_run:
            _copy(reply.path, output)
        return reply.replace(file=None if file is None else os.fspath(file))

    def restore(self, file: str | os.PathLike[str], *, dry_run: bool = False) -> Restore:
        """Put a backup in the place of all that the node has stored, wholly or not at all. Tokens stay as they are.

        It returns once the backend serves again.
        """
        name = os.fspath(file)
        with _open_backup(name) as source:
            reply = self._patient().call(ops.RestoreBackup(dry_run=dry_run), [source.fileno()])
        if not dry_run:
            self._await_backend()
        return reply.replace(file=name)

    def forget(self, sliver: str | int, *, dry_run: bool = False) -> Forgotten:
        """Remove everything of a sliver's: links, topologies, profiles, traces, reports, tokens and audit entries."""
        return self._about(sliver, ops.Forget(dry_run=dry_run))

    def reload(self, *, dry_run: bool = False) -> Reload:
        """Have the backend read its policy again. If the file is bad, the old policy stays."""
        return self._backend.call(ops.ReloadPolicy(dry_run=dry_run))

    def _patient(self) -> Backend:
        backend = self._backend.acting_for(None)
        backend.timeout = max(backend.timeout, _BACKUP_SECONDS)
        return backend

    def _await_backend(self) -> None:
        deadline = time.monotonic() + self._backend.timeout
        while time.monotonic() < deadline:
            with suppress(UnavailableError):
                self._backend.call(ops.CheckHealth())
                return
            time.sleep(0.1)
        raise unavailable("netconfigd has taken the backup, but does not serve again yet: see its log")

    def _about(self, sliver: str | int, request: ops.Request[ops.Reply]) -> ops.Reply:
        return self._backend.acting_for(resolve_sliver(sliver)).call(request)


def _is_in_state(file: str | os.PathLike[str], backup: str) -> bool:
    """Say whether a file is in the state directory, where a copy could replace the live database."""
    state_directory = os.path.dirname(os.path.dirname(os.path.realpath(backup)))
    return os.path.dirname(os.path.realpath(file)) == state_directory


def _open_backup(name: str) -> BinaryIO:
    try:
        if name == "-":
            return open(0, "rb", closefd=False)
        # Opening a FIFO would wait for ever, but a shell's <(command) has its writer already.
        if os.path.exists(name) and not os.path.isfile(name) and not name.startswith(("/dev/fd/", "/dev/stdin")):
            raise ValueError("it is not a regular file")
        return open(name, "rb")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInputError("bad_file", f"cannot read the backup {quote(name)} ({cause}): check its path") from None


def _copy(path: str, output: OutputFile) -> None:
    try:
        source = open(path, "rb")  # noqa: SIM115 - only a failure to open gets this message
    except OSError as error:
        message = f"the backup is at {quote(path)}, but cannot be read from here ({error.strerror}): copy it yourself"
        raise NetconfigError("write_failed", message) from None
    with source:
        output.write(iter(lambda: source.read(_COPY_BYTES), b""))
