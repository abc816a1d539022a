"""Finds a request's token. The backend judges it, at every call.

No cookie is ever set or read. A browser would send it to every port of the host, and other users listen on those.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

from flask import current_app, g, request

from netconfig import BadTokenError, Client, NotPermittedError, Token

BACKEND_SECONDS = 10
# The pages use this one, which leaves Authorization to a proxy in front.
TOKEN_HEADER = "X-Netconfig-Token"

T = TypeVar("T")


def require_token() -> None:
    # A page is an empty frame, the same for everyone.
    if request.blueprint == "pages" or request.endpoint in ("static", "monitoring.healthz"):
        return
    if request.endpoint is None and not request.path.startswith("/api/"):
        return
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    secret = request.headers.get(TOKEN_HEADER) or (bearer.strip() if scheme.lower() == "bearer" else None)
    if not secret:
        message = "this needs a token: make one with 'netconfig login --token', and send 'Authorization: Bearer TOKEN'"
        raise BadTokenError("no_token", message)
    g.who = try_token(secret, Client.whoami)
    g.secret = secret


def try_token(secret: str, use: Callable[[Client], T]) -> T:
    attempt: Callable[[str, str, Callable[[], T]], T] = current_app.extensions["throttle"].attempt
    return attempt(request.remote_addr or "", secret, lambda: use(Client(token=secret, timeout=BACKEND_SECONDS)))


def who() -> Token:
    token: Token = g.who
    return token


def client(sliver: str | None = None, files: Mapping[str, str] | None = None) -> Client:
    """Act with the request's token. `files` are those that came with it: no other is ever read."""
    if sliver is not None and not who().administrator:
        # The backend would refuse too, but only after we had looked the name up.
        if sliver != who().sliver:
            raise NotPermittedError("not_permitted", "only an administrator may name another sliver: leave it out")
        sliver = None
    return Client(token=g.secret, sliver=sliver, files=files, timeout=BACKEND_SECONDS)


def require_administrator() -> None:
    if not who().administrator:
        raise NotPermittedError("not_permitted", "this is for administrators: log in with 'sudo netconfig login'")


def is_own_navigation() -> bool:
    """Say whether the user or our own page started this. Another site must not log them in as someone else."""
    if "prefetch" in request.headers.get("Sec-Purpose", ""):
        return False
    if site := request.headers.get("Sec-Fetch-Site"):
        return site in ("none", "same-origin")
    source = request.headers.get("Origin") or request.headers.get("Referer")
    return source is None or source.partition("://")[2].partition("/")[0] == request.host
