"""The part of `Client` that makes, lists and revokes tokens."""

from __future__ import annotations

from netconfig.api.backend import Backend, Lifetime, lifetime_text
from netconfig.shared import operations as ops
from netconfig.shared.records import Token


class Logins:
    """What root makes without naming a sliver is an administrator's."""

    _backend: Backend

    def login(self, *, read_only: bool = False, url: str | None = None) -> Token:
        """Make a link that logs in to the dashboard, once. `url` overrides the site's address for it."""
        made = self._backend.call(ops.CreateToken(read_only=read_only))
        return made.replace(url=f"{str(url or made.dashboard_url).rstrip('/')}/login?code={made.token}")

    def create_token(self, name: str = "", *, read_only: bool = False, lifetime: Lifetime | None = None) -> Token:
        """Make an API token, for a year unless `lifetime` says otherwise."""
        return self._backend.call(
            ops.CreateToken(api=True, name=name, read_only=read_only, lifetime=lifetime_text(lifetime))
        )

    def tokens(self) -> list[Token]:
        return self._backend.call(ops.ListTokens()).tokens

    def revoke_token(self, id: int | None, *, dry_run: bool = False) -> list[Token]:
        """Revoke one token or, with None, all, sessions included."""
        return self._backend.call(ops.RevokeToken(id=id, dry_run=dry_run)).revoked

    def whoami(self) -> Token:
        """Describe this client's token."""
        return self._backend.acting_for(None).call(ops.WhoAmI())

    def redeem(self) -> Token:
        """Spend this client's token, which is a login link's code, on a session."""
        return self._backend.acting_for(None).call(ops.RedeemCode())

    def logout(self) -> None:
        """Revoke this client's token."""
        self._backend.acting_for(None).call(ops.LogOut())
