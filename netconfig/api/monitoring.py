"""The part of `Client` that a dashboard needs: pages of links, their recent past, and the node's health."""

from __future__ import annotations

from netconfig.api.backend import Backend
from netconfig.shared import operations as ops
from netconfig.shared.records import AuditPage, LinkDigest, LinkPage, LinkSettings, Node, OwnedLink, Series


class Monitoring:
    """An administrator who names no sliver gets everyone's links and history."""

    _backend: Backend

    def link_page(
        self, *, search: str | None = None, sort: str | None = None, offset: int | None = None, limit: int | None = None
    ) -> LinkPage:
        """Return 100 links, or `limit` up to 200, by sliver and then in order of creation.

        With a `sort` of "throughput" or "packets", those with the greatest load come first.
        """
        return self._backend.call(ops.ListLinks(search=search, sort=sort, offset=offset, limit=limit))

    def link_digest(self, *, limit: int | None = None) -> LinkDigest:
        return self._backend.call(ops.DigestLinks(limit=limit))

    def link(self, id: str) -> OwnedLink:
        return self._backend.call(ops.FetchLink(name=id)).link

    def link_settings(self, id: str) -> LinkSettings:
        return self._backend.call(ops.FetchSettings(name=id))

    def series(self, id: str, *, since: float | None = None) -> Series:
        return self._backend.call(ops.FetchSeries(name=id, since=None if since is None else int(since)))

    def history(self, *, search: str | None = None, before: int | None = None, limit: int | None = None) -> AuditPage:
        """Return a page of the sliver's entries in the audit log."""
        return self._backend.call(ops.ShowHistory(search=search, before=before, limit=limit))

    def node(self) -> Node:
        return self._backend.call(ops.ShowNode()).node

    def is_emulating(self) -> bool:
        """Say whether the engine runs. Anyone may ask."""
        return self._backend.call(ops.CheckHealth()).engine
