"""Login codes, sessions and API tokens: what lets a process with no rights of its own act for a sliver."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import replace

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.protocol import TOKEN_PREFIX
from netconfig.shared.units import DAY_SECONDS
from netconfigd.access.lifetime import parse_lifetime
from netconfigd.access.policy import ROOT, Policy
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Actor, Caller, Context, Owner, Token
from netconfigd.services.transactions import AuditEvent, Transactions
from netconfigd.serving import serves
from netconfigd.store.store import Store

CODE_SECONDS = 300
SESSION_SECONDS = 12 * 3600
DEFAULT_API_SECONDS = 365 * DAY_SECONDS
MAX_OF_EACH_KIND = 20
MAX_NAME_CHARACTERS = 64

_SECRET_BYTES = 32
_FAR_FUTURE_MS = 2**47
_ROOT_BY_TOKEN = Actor(0, "root", "token")


class TokenService:
    def __init__(self, store: Store, transactions: Transactions, policy: Policy, clock: Clock) -> None:
        self._store = store
        self._transactions = transactions
        self._policy = policy
        self._clock = clock
        # The server must know whose turn a request takes before the worker sees it.
        self._by_hash = {token.sha256: token for token in store.tokens.all()}

    def authenticate(self, caller: Caller, line: bytes) -> tuple[Caller, bytes]:
        """Take the token off a request that has one. This runs on the event loop."""
        if not line.startswith(TOKEN_PREFIX):
            return caller, line
        secret, _, request = line.removeprefix(TOKEN_PREFIX).partition(b" ")
        return replace(caller, token=self.check(self._find(_hash(secret)))), request

    def check(self, token: Token | None) -> Token:
        if token is None or self._find(token.sha256) is None or token.expires_ms <= self._clock():
            message = (
                "this token or login link is unknown, used, expired or revoked: get another with 'netconfig login'"
            )
            raise RequestError("bad_token", message)
        return token

    @serves(ops.CreateToken)
    def create(self, context: Context, request: ops.CreateToken) -> records.Token:
        name = request.name
        kind: records.TokenKind = "api" if request.api else "code"
        seconds = None if request.lifetime is None else parse_lifetime(request.lifetime)
        if len(name) > MAX_NAME_CHARACTERS:
            raise RequestError("bad_request", f"a token's name is at most {MAX_NAME_CHARACTERS} characters: shorten it")
        if kind == "code" and seconds is not None:
            raise RequestError("bad_request", "a login link's lifetime is fixed: only an API token takes one")
        seconds = CODE_SECONDS if kind == "code" else seconds or DEFAULT_API_SECONDS
        maker = replace(context.caller.actor or _ROOT_BY_TOKEN, via="token")
        draft = Token(0, "", kind, context.owner, context.is_whole_node, request.read_only, name, 0, 0, maker)
        return self._issue(context.caller, draft, seconds).replace(dashboard_url=self._policy.config.dashboard_url)

    @serves(ops.RedeemCode)
    def redeem(self, context: Context, request: ops.RedeemCode) -> records.Token:
        code = self.check(context.caller.token)
        return self._issue(context.caller, replace(code, kind="session"), SESSION_SECONDS, spent=[code])

    @serves(ops.WhoAmI)
    def whoami(self, context: Context, request: ops.WhoAmI) -> records.Token:
        return self._describe(self.check(context.caller.token))

    @serves(ops.ListTokens)
    def listing(self, context: Context, request: ops.ListTokens) -> ops.Tokens:
        return ops.Tokens(tokens=[self._describe(token) for token in self._within_reach(context)])

    @serves(ops.LogOut)
    def log_out(self, context: Context, request: ops.LogOut) -> ops.Revoked:
        return self._revoke(context, self.check(context.caller.token).id)

    @serves(ops.RevokeToken)
    def revoke(self, context: Context, request: ops.RevokeToken) -> ops.Revoked:
        return self._revoke(context, request.id)

    def _revoke(self, context: Context, token_id: int | None) -> ops.Revoked:
        """Revoke one token or, with None for its id, all of the sliver's."""
        doomed = [token for token in self._within_reach(context) if token_id in (None, token.id)]
        if token_id is not None and not doomed:
            raise RequestError("token_not_found", f"you have no token {token_id}: 'netconfig login --list' shows yours")
        with self._transactions.audited(context.caller, dry_run=context.dry_run, is_removal=True) as events:
            for token in doomed:
                self._store.tokens.delete(token)
                events.append(_audit_event(token, "token revoked"))
        self.forget([] if context.dry_run else doomed)
        return ops.Revoked(revoked=[self._describe(token) for token in doomed], dry_run=context.dry_run)

    def _describe(self, token: Token) -> records.Token:
        return records.Token(
            id=token.id,
            kind=token.kind,
            name=token.name,
            sliver=None if token.administrator else self._policy.name(token.owner),
            account=self._name_of(token.maker) if token.administrator else self._policy.account_name(token.owner),
            administrator=token.administrator,
            read_only=token.read_only,
            created=token.created_ms // 1000,
            expires=token.expires_ms // 1000,
        )

    def _name_of(self, person: Actor) -> str | None:
        return person.name or self._policy.account_name(Owner("uid", str(person.uid or 0)))

    def _find(self, sha256: str) -> Token | None:
        if sha256 in self._policy.config.monitor_tokens:
            return Token(0, sha256, "api", ROOT, True, True, "from the policy", 0, _FAR_FUTURE_MS, _ROOT_BY_TOKEN)
        return self._by_hash.get(sha256)

    def _within_reach(self, context: Context) -> list[Token]:
        """Return the tokens that the caller may manage. A plain token of root's cannot touch the administrators'."""
        is_administrator = context.caller.token is None or context.caller.token.administrator
        return [token for token in self._living(context.owner) if is_administrator or not token.administrator]

    def _living(self, owner: Owner) -> list[Token]:
        return [token for token in self._store.tokens.of(owner) if token.expires_ms > self._clock()]

    def _issue(self, caller: Caller, draft: Token, seconds: int, spent: Sequence[Token] = ()) -> records.Token:
        peers = [token for token in self._living(draft.owner) if token.kind == draft.kind]
        if draft.kind == "api" and len(peers) >= MAX_OF_EACH_KIND:
            message = (
                f"you have {len(peers)} API tokens, which is the limit: end one with 'netconfig login --revoke ID'"
            )
            raise RequestError("limit_exceeded", message)
        now_ms, secret = self._clock(), f"nc_{secrets.token_urlsafe(_SECRET_BYTES)}"
        gone = [*spent, *peers[: 1 - MAX_OF_EACH_KIND], *self._store.tokens.expired(now_ms)]
        with self._transactions.audited(caller) as events:
            for old in gone:
                self._store.tokens.delete(old)
            fresh = replace(draft, sha256=_hash(secret.encode()), created_ms=now_ms, expires_ms=now_ms + seconds * 1000)
            token = self._store.tokens.add(fresh)
            if token.kind != "code":
                events.append(_audit_event(token, "logged in" if token.kind == "session" else "token created"))
        self.forget(gone)
        self._by_hash[token.sha256] = token
        return self._describe(token).replace(token=secret)

    def forget(self, tokens: Sequence[Token]) -> None:
        """Follow the transaction that has deleted them."""
        for token in tokens:
            self._by_hash.pop(token.sha256, None)


def _hash(secret: bytes) -> str:
    # A secret of 256 random bits needs neither salt nor a slow hash.
    return hashlib.sha256(secret).hexdigest()


def _audit_event(token: Token, action: str) -> AuditEvent:
    traits = (token.name, "administrator" * token.administrator, "read-only" * token.read_only)
    return AuditEvent(token.owner, action, f"token {token.id}", ", ".join(filter(None, traits)))
