"""Finds a request's token. The backend judges it, at every call."""

import hmac
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlsplit

from flask import Response, current_app, g, request

from netconfig import BadTokenError, Client, NotPermittedError, Token

BACKEND_SECONDS = 10

_PUBLIC = ("static", "pages.login", "monitoring.healthz")

T = TypeVar("T")


def require_token() -> None:
    if request.endpoint in _PUBLIC:
        return
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    # A proxy in front may use another scheme for its own purposes.
    by_header = scheme.lower() == "bearer"
    secret = bearer.strip() if by_header else request.cookies.get(_cookie_name())
    if not secret:
        message = "this needs a token: make one with 'netconfig login --token', and send 'Authorization: Bearer TOKEN'"
        raise BadTokenError("no_token", message)
    g.who, g.secret = try_token(secret, Client.whoami), secret
    if not by_header and request.method not in ("GET", "HEAD"):
        offered = request.headers.get("X-CSRF-Token", "")
        if not hmac.compare_digest(offered.encode(errors="replace"), csrf_token().encode()):
            raise NotPermittedError("csrf", "this request did not come from the dashboard's own page: load that again")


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


def csrf_token() -> str:
    """Only a page that was served for this session can know it, and it needs no key of ours."""
    return hmac.new(g.secret.encode(), b"csrf", "sha256").hexdigest()


def is_own_navigation() -> bool:
    """Say whether the user or our own page started this. Another site must not log them in as someone else."""
    if "prefetch" in request.headers.get("Sec-Purpose", ""):
        return False
    if site := request.headers.get("Sec-Fetch-Site"):
        return site in ("none", "same-origin")
    source = request.headers.get("Origin") or request.headers.get("Referer")
    return source is None or source.partition("://")[2].partition("/")[0] == request.host


def set_session(response: Response, session: Token | None) -> None:
    secret, seconds = (session.token or "", session.expires - session.created) if session else ("", 0)
    response.set_cookie(_cookie_name(), secret, seconds, secure=request.is_secure, httponly=True, samesite="Lax")


def _cookie_name() -> str:
    """Cookies ignore ports, and tunnels to several nodes all end on localhost."""
    try:
        port = urlsplit(f"//{request.host}").port
    except ValueError:
        port = None
    return ("__Host-" if request.is_secure else "") + "netconfig" + (f"-{port}" if port else "")
