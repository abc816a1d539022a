"""The part of `Client` that makes, lists and revokes tokens."""

from __future__ import annotations

from netconfig.backend import lifetime_field
from netconfig.reports import _Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.backend import Backend, Lifetime
    from netconfig.reports import Json


class Token(_Report):
    """`kind` is code, session or api. Only a new one has its secret, `token`; a new code also has its `url`."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.id: int = fields["id"]
        self.kind: str = fields["kind"]
        self.name: str = fields["name"]
        self.sliver: str | None = fields["sliver"]
        self.administrator: bool = fields["administrator"]
        self.read_only: bool = fields["read_only"]
        self.created: int = fields["created"]
        self.expires: int = fields["expires"]
        self.token: str | None = fields.get("token")
        self.url: str | None = fields.get("url")

    def __repr__(self) -> str:
        return f"Token(id={self.id}, kind={self.kind!r})"


class Logins:
    """What root makes without naming a sliver is an administrator's."""

    _backend: Backend

    def login(self, *, read_only: bool = False, url: str | None = None) -> Token:
        """Make a link that logs in to the dashboard, once. `url` overrides the site's address for it."""
        made = self._backend.call({"op": "login", "read_only": read_only})
        return Token(made | {"url": f"{(url or made['dashboard_url']).rstrip('/')}/login?code={made['token']}"})

    def create_token(self, name: str = "", *, read_only: bool = False, lifetime: Lifetime | None = None) -> Token:
        """Make an API token, for a year unless `lifetime` says otherwise."""
        request = {"op": "login", "api": True, "name": name, "read_only": read_only, **lifetime_field(lifetime)}
        return Token(self._backend.call(request))

    def tokens(self) -> list[Token]:
        return [Token(each) for each in self._backend.call({"op": "token_list"})["tokens"]]

    def revoke_token(self, id: int | None, *, dry_run: bool = False) -> list[Token]:
        """Revoke one token or, with None, all, sessions included."""
        reply = self._backend.call({"op": "token_revoke", "id": id, "dry_run": dry_run})
        return [Token(each) for each in reply["revoked"]]

    def whoami(self) -> Token:
        """Describe this client's token."""
        return Token(self._backend.acting_for(None).call({"op": "whoami"}))

    def redeem(self) -> Token:
        """Spend this client's token, which is a login link's code, on a session."""
        return Token(self._backend.acting_for(None).call({"op": "login_redeem"}))

    def logout(self) -> None:
        """Revoke this client's token."""
        self._backend.acting_for(None).call({"op": "logout"})
