"""The administrator's part of the API."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from netconfig.backend import link_key, link_words
from netconfig.entries import EntryChange, EntryPage
from netconfig.errors import InvalidInputError, NetconfigError, UnavailableError, quote
from netconfig.monitoring import Ruleset
from netconfig.names import resolve_sliver
from netconfig.output_file import OutputFile
from netconfig.records import AuditPage, Backup, Forgotten, NodeUsage, Reload, Restore, SliverChange
from netconfig.reports import Change
from netconfig.wire import unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import BinaryIO

    from netconfig.backend import Backend
    from netconfig.reports import Json

_COPY_BYTES = 1024 * 1024
# A backup may hold many gigabytes of traces.
_BACKUP_SECONDS = 3600


class Admin:
    """What `Client.admin` gives. It is for root, on the node's socket. A sliver is a name or a uid."""

    def __init__(self, backend: Backend) -> None:
        # Under sudo the client names the caller's sliver, which is not what an administrator's request is about.
        self._backend = backend.acting_for(None)

    def slivers(self, *, search: str | None = None, offset: int | None = None, limit: int | None = None) -> NodeUsage:
        """Return every sliver, or a page of them, with its use and limits, and the node's totals."""
        return NodeUsage(
            self._backend.call({"op": "admin_slivers", "search": search, "offset": offset, "limit": limit})
        )

    def ruleset(self, *, offset: int | None = None, limit: int | None = None) -> Ruleset:
        """Return the installed rules and pipes: the administrator's, and those of up to 20 slivers."""
        return Ruleset(self._backend.call({"op": "admin_ruleset", "offset": offset, "limit": limit}))

    def audit(
        self,
        sliver: str | int | None = None,
        *,
        search: str | None = None,
        action: str | None = None,
        since: float | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> AuditPage:
        """Return a page of the audit log: 100 entries, or `limit` up to 1000. `since` is in Unix seconds."""
        filters = {"search": search, "action": action, "before": before, "limit": limit}
        request = {"op": "admin_audit", "since": None if since is None else int(since), **filters}
        return AuditPage(self._backend.call(request) if sliver is None else self._about(sliver, request))

    def remove(
        self,
        sliver: str | int,
        type: str | None = None,
        selector: str | int | None = None,
        *,
        run: int | None = None,
        dry_run: bool = False,
    ) -> Change:
        """Remove one of a sliver's links, or one run's, or with neither all of them. No process is ended."""
        if (type is None) != (selector is None):
            raise InvalidInputError("usage", "a link is named by its type and its selector: give both")
        key = {} if type is None or selector is None else link_key(type, selector)
        return Change(self._about(sliver, {"op": "admin_remove", **key, "run": run, "dry_run": dry_run}))

    def suspend(self, sliver: str | int, reason: str | None = None, *, dry_run: bool = False) -> SliverChange:
        """Stop emulating a sliver's links, and refuse it new ones. The sliver is shown the reason."""
        return SliverChange(self._about(sliver, {"op": "admin_suspend", "reason": reason, "dry_run": dry_run}))

    def resume(self, sliver: str | int, *, dry_run: bool = False) -> SliverChange:
        return SliverChange(self._about(sliver, {"op": "admin_resume", "dry_run": dry_run}))

    def entries(self, *, search: str | None = None, offset: int | None = None, limit: int | None = None) -> EntryPage:
        """Return 100 of the router's entries, or `limit` up to 200, the most specific first."""
        return EntryPage(
            self._backend.call({"op": "admin_entries", "search": search, "offset": offset, "limit": limit})
        )

    def set_entry(
        self, match: str, options: str | Sequence[str], *, replaces: str | None = None, dry_run: bool = False
    ) -> EntryChange:
        """Add an entry, or change it in place. `replaces` is the match of an entry that goes in the same step."""
        return self._change_entries(
            "admin_entry_set", dry_run, match=match, words=link_words(options), replaces=replaces
        )

    def delete_entry(self, match: str, *, dry_run: bool = False) -> EntryChange:
        return self._change_entries("admin_entry_delete", dry_run, match=match)

    def zero_entries(self, *, dry_run: bool = False) -> EntryChange:
        return self._change_entries("admin_entries_zero", dry_run)

    def enable_entries(self, enabled: bool = True, *, dry_run: bool = False) -> EntryChange:
        """Turn the whole table on or off. Its entries stay."""
        return self._change_entries("admin_entries_enable" if enabled else "admin_entries_disable", dry_run)

    def backup(self, file: str | os.PathLike[str] | None = None, *, dry_run: bool = False) -> Backup:
        """Have the backend write a backup while it serves, and copy that to `file`, for its owner's eyes only."""
        output = None if file is None else OutputFile(file, "backup", mode=0o600)
        reply = self._patient().call({"op": "admin_backup", "dry_run": dry_run})
        if file is not None and _is_in_state(file, reply["path"]):
            raise InvalidInputError("bad_file", f"{quote(os.fspath(file))} is among netconfigd's files: name another")
        if output and not dry_run:
            _copy(reply["path"], output)
        return Backup(reply | {"file": None if file is None else os.fspath(file)})

    def restore(self, file: str | os.PathLike[str], *, dry_run: bool = False) -> Restore:
        """Put a backup in the place of all that the node has stored, wholly or not at all. Tokens stay as they are.

        It returns once the backend serves again.
        """
        name = os.fspath(file)
        with _open_backup(name) as source:
            reply = self._patient().call({"op": "admin_restore", "dry_run": dry_run}, [source.fileno()])
        if not dry_run:
            self._await_backend()
        return Restore(reply | {"file": name})

    def forget(self, sliver: str | int, *, dry_run: bool = False) -> Forgotten:
        """Remove everything of a sliver's: links, topologies, profiles, traces, reports, tokens and audit entries."""
        return Forgotten(self._about(sliver, {"op": "admin_forget", "dry_run": dry_run}))

    def reload(self, *, dry_run: bool = False) -> Reload:
        """Have the backend read its policy again. If the file is bad, the old policy stays."""
        return Reload(self._backend.call({"op": "admin_reload", "dry_run": dry_run}))

    def _patient(self) -> Backend:
        backend = self._backend.acting_for(None)
        backend.timeout = max(backend.timeout, _BACKUP_SECONDS)
        return backend

    def _await_backend(self) -> None:
        deadline = time.monotonic() + self._backend.timeout
        while time.monotonic() < deadline:
            with suppress(UnavailableError):
                self._backend.call({"op": "health"})
                return
            time.sleep(0.1)
        raise unavailable("netconfigd has taken the backup, but does not serve again yet: see its log")

    def _change_entries(self, op: str, dry_run: bool, **fields: object) -> EntryChange:
        return EntryChange(self._backend.call({"op": op, "dry_run": dry_run, **fields}))

    def _about(self, sliver: str | int, request: Json) -> Json:
        return self._backend.acting_for(resolve_sliver(sliver)).call(request)


def _is_in_state(file: str | os.PathLike[str], backup: str) -> bool:
    """A copy put over the live database would lose every later change."""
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
