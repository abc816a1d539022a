"""The part of `Client` that a dashboard needs: pages of links, their recent past, and the node's health."""

from __future__ import annotations

from netconfig.records import AuditPage
from netconfig.reports import Link, _Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from netconfig.backend import Backend
    from netconfig.reports import Json


class OwnedLink(Link):
    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.sliver: str = fields["sliver"]


class LinkPage(_Report):
    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.links: list[OwnedLink] = [OwnedLink(link) for link in fields["links"]]
        self.total: int = fields["total"]


class LinkDigest(LinkPage):
    """`total` and `degraded` count all links and runs. `links` are some standing ones, the degraded by preference."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.degraded: int = fields["degraded"]


class Series(_Report):
    """A link's last ten minutes. Each pipe has columns by name, with a value or None for each of `times`."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.now: float = fields["now"]
        self.times: list[float] = fields["times"]
        self.pipes: dict[str, dict[str, list[float | None]]] = fields["pipes"]


class Node(_Report):
    """`engine` is None while it is down. `links` counts those that the caller may see, and `use` is for root."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.hostname: str = fields["hostname"]
        self.release: str = fields["release"]
        self.kernel: str = fields["kernel"]
        self.health: Literal["ok", "warning", "down"] = fields["health"]
        self.engine: dict[str, Any] | None = fields["engine"]
        self.engine_problem: str | None = fields["engine_problem"]
        self.links: int = fields["links"]
        self.use: dict[str, int] | None = fields["use"]


class Ruleset(_Report):
    """Lines as `ipfw` prints them. `administrator` and each of `slivers` have `rules` and `pipes`."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.administrator: dict[str, list[str]] = fields["administrator"]
        self.dispatch: list[str] = fields["dispatch"]
        self.slivers: list[dict[str, Any]] = fields["slivers"]
        self.total: int = fields["total"]


class Monitoring:
    """An administrator who names no sliver gets everyone's links and history."""

    _backend: Backend

    def link_page(self, *, search: str | None = None, offset: int | None = None, limit: int | None = None) -> LinkPage:
        """Return 100 links, or `limit` up to 200, by sliver and then in order of creation."""
        return LinkPage(self._backend.call({"op": "link_list", "search": search, "offset": offset, "limit": limit}))

    def link_digest(self, *, limit: int | None = None) -> LinkDigest:
        return LinkDigest(self._backend.call({"op": "link_digest", "limit": limit}))

    def link(self, id: str) -> OwnedLink:
        return OwnedLink(self._backend.call({"op": "link_fetch", "name": id})["link"])

    def series(self, id: str, *, since: float | None = None) -> Series:
        return Series(self._backend.call({"op": "link_series", "name": id, "since": since and int(since)}))

    def history(self, *, search: str | None = None, before: int | None = None, limit: int | None = None) -> AuditPage:
        """Return a page of the sliver's entries in the audit log."""
        return AuditPage(self._backend.call({"op": "history", "search": search, "before": before, "limit": limit}))

    def node(self) -> Node:
        return Node(self._backend.call({"op": "node"})["node"])

    def is_emulating(self) -> bool:
        """Say whether the engine runs. Anyone may ask."""
        return bool(self._backend.call({"op": "health"})["engine"])
