"""The Python API. The `netconfig` command is a thin layer over it."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager, suppress

from netconfig.channel import exchange, find_socket
from netconfig.errors import InvalidInputError, LinkNotFoundError, backend_error
from netconfig.names import resolve_selector, resolve_sliver
from netconfig.profile_file import read_profile_file
from netconfig.reports import Change, Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from datetime import timedelta

    from netconfig.reports import Json

    Lifetime = str | int | timedelta


class Client:
    """Acts on one sliver's links. It holds no connection, so it can be kept and shared between threads.

    `socket_path` defaults to `$NETCONFIG_SOCKET`, or else the node's socket. `sliver`, a user's name or uid, is for
    root only; under sudo it defaults to the user who ran sudo. `timeout` is in seconds, for each reply.
    """

    def __init__(
        self,
        *,
        socket_path: str | os.PathLike[str] | None = None,
        sliver: str | int | None = None,
        timeout: float = 60,
    ) -> None:
        self._socket_path = find_socket() if socket_path is None else os.fspath(socket_path)
        self._sliver = _sudo_caller() if sliver is None else resolve_sliver(sliver)
        self._timeout = timeout

    @property
    def sliver(self) -> str | None:
        """The sliver that root acts for, or None when the caller acts for itself."""
        return self._sliver

    def configure(
        self,
        type: str,
        selector: str | int,
        link: str | Sequence[str],
        *,
        lifetime: Lifetime | None = None,
        dry_run: bool = False,
    ) -> Change:
        """Create a link, or change it in place.

        `type` is "client", "server" or "service". `selector` and `link` are written as for the command, such as
        "80,443@example.org" and "IN bw 6Mbit/s OUT delay 20ms". `lifetime` is a text such as "2h", a number of
        seconds or a timedelta.
        """
        words = _split_words(link) if isinstance(link, str) else list(link)
        request = _link_request("config", type, selector, lifetime, dry_run) | {"words": words}
        profile_files: dict[str, str] = {}
        while True:
            # A profile known to the backend wins over a file, so a file is read only once its name is refused.
            reply = self._exchange(request | {"profile_files": profile_files})
            name = None if reply["ok"] else reply["error"].get("profile")
            text = read_profile_file(name) if name in words and name not in profile_files else None
            if name is None or text is None:
                return Change(_result(reply))
            profile_files[name] = text

    def refresh(
        self, type: str, selector: str | int, *, lifetime: Lifetime | None = None, dry_run: bool = False
    ) -> Change:
        """Start a link's lifetime again."""
        return Change(self._call(_link_request("refresh", type, selector, lifetime, dry_run)))

    def reset(
        self, type: str, selector: str | int, *, lifetime: Lifetime | None = None, dry_run: bool = False
    ) -> Change:
        """Start a link's counters and fidelity report again. Its expiry stays unless a lifetime is given."""
        return Change(self._call(_link_request("reset", type, selector, lifetime, dry_run)))

    def delete(self, type: str, selector: str | int, *, dry_run: bool = False) -> Change:
        """Remove a link. The change holds its last report."""
        return Change(self._call(_link_request("delete", type, selector, None, dry_run)))

    def delete_all(self, *, dry_run: bool = False) -> Change:
        """Remove all of the sliver's links, if it has any."""
        return Change(self._call({"op": "delete_all", "dry_run": dry_run}))

    def links(self) -> list[Link]:
        """Return the sliver's links, in order of precedence."""
        return [Link(link) for link in self._call({"op": "show_links"})["links"]]

    def ipfw_rules(self) -> list[str]:
        """Return the sliver's rules, as the lines that `ipfw show` prints."""
        return list(self._call({"op": "show_rules"})["rules"])

    def ipfw_pipes(self) -> list[str]:
        """Return the sliver's pipes, as the lines that `ipfw pipe show` prints."""
        return list(self._call({"op": "show_pipes"})["pipes"])

    @contextmanager
    def temporary_link(
        self, type: str, selector: str | int, link: str | Sequence[str], *, lifetime: Lifetime | None = None
    ) -> Iterator[Link]:
        """Hold a link for the length of a `with` block, then remove it, or put back the link that it replaced.

        `lifetime` bounds how long it stays if the program is killed inside the block.
        """
        change = self.configure(type, selector, link, lifetime=lifetime)
        (temporary,) = change.links
        try:
            yield temporary
        finally:
            self._withdraw(temporary, change.replaced)

    def _withdraw(self, temporary: Link, replaced: Link | None) -> None:
        # The reported selector is numeric, so this finds the link even if a host's name has moved since.
        if replaced and (seconds_left := int(replaced.expires - time.time())) > 0:
            words = [word for direction, pipe in replaced.pipes.items() for word in (direction, *pipe.options.split())]
            self.configure(replaced.type, replaced.selector, words, lifetime=seconds_left)
        else:
            with suppress(LinkNotFoundError):
                self.delete(temporary.type, temporary.selector)

    def _call(self, request: Json) -> Json:
        return _result(self._exchange(request))

    def _exchange(self, request: Json) -> Json:
        return exchange(self._socket_path, request | {"sliver": self._sliver}, self._timeout)


def _sudo_caller() -> str | None:
    uid = os.environ.get("SUDO_UID", "")
    return uid if os.geteuid() == 0 and uid not in ("", "0") else None


def _split_words(link: str) -> list[str]:
    import shlex

    try:
        return shlex.split(link)
    except ValueError as error:
        message = f"the link cannot be split into words ({error}): mend its quotes, or pass a list of words"
        raise InvalidInputError("bad_link", message) from None


def _link_request(op: str, type: str, selector: str | int, lifetime: Lifetime | None, dry_run: bool) -> Json:
    request = {"op": op, "type": type, "selector": resolve_selector(str(selector)), "dry_run": dry_run}
    if isinstance(lifetime, str):
        request["lifetime"] = lifetime
    elif lifetime is not None:
        seconds = lifetime if isinstance(lifetime, int | float) else lifetime.total_seconds()
        request["lifetime"] = f"{seconds:.0f}s"
    return request


def _result(reply: Json) -> Json:
    if not reply["ok"]:
        raise backend_error(reply["error"]["code"], reply["error"]["message"])
    return {name: value for name, value in reply.items() if name not in ("version", "ok")}
