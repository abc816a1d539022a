"""Turns a failure into JSON with a code or, for a page, into a page."""

import logging
import math

from flask import Response, jsonify, make_response, render_template, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from netconfig import (
    BadTokenError,
    InvalidInputError,
    LinkNotFoundError,
    NetconfigError,
    NotPermittedError,
    UnavailableError,
)

_STATUS_BY_CODE = {
    "engine_refused": 409,
    "conflict": 412,
    "throttled": 429,
    "entry_not_found": 404,
    "token_not_found": 404,
    "not_found": 404,
}
_STATUS_BY_CLASS = {
    BadTokenError: 401,
    InvalidInputError: 400,
    LinkNotFoundError: 404,
    NotPermittedError: 403,
    UnavailableError: 503,
}
_HTTP_FAILURES = {
    404: ("not_found", "there is nothing at this address: /api/v1/openapi.json lists the API"),
    405: ("method_not_allowed", "this address does not take that method: see the Allow header"),
    413: ("too_large", "the request is larger than the limit of 6 MiB: send fewer or smaller files"),
}
_RETRY_SECONDS = "2"

log = logging.getLogger(__name__)


def respond(error: Exception) -> Response:
    status, code, message, headers = _describe(error)
    if request.path.startswith("/api/") or request.path in ("/metrics", "/healthz"):
        response = jsonify(error={"code": code, "message": message})
    elif status in (401, 429):
        response = make_response(render_template("login.html", problem=message))
    else:
        response = make_response(render_template("error.html", status=status, message=message))
        if status == 503:
            headers["Refresh"] = _RETRY_SECONDS
    response.status_code = status
    response.headers.update(headers)
    return response


def _describe(error: Exception) -> tuple[int, str, str, dict[str, str]]:
    if isinstance(error, NetconfigError):
        if "retry_after" in error.details and not isinstance(error, UnavailableError):
            return 429, error.code, error.message, {"Retry-After": str(math.ceil(float(error.details["retry_after"])))}
        by_class = next((status for kind, status in _STATUS_BY_CLASS.items() if isinstance(error, kind)), 500)
        status = _STATUS_BY_CODE.get(error.code, by_class)
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": _RETRY_SECONDS}}.get(status, {})
        # The client's own words name a path, and advise a user who has a shell.
        is_down = error.code == "backend_unavailable"
        return status, error.code, "the backend, netconfigd, is not answering" if is_down else error.message, headers
    if isinstance(error, HTTPException) and error.code:
        allowed = {"Allow": ", ".join(error.valid_methods or [])} if isinstance(error, MethodNotAllowed) else {}
        return error.code, *_HTTP_FAILURES.get(error.code, ("bad_request", "the request is malformed")), allowed
    log.error("%s %r failed", request.method, request.path, exc_info=error)
    return 500, "internal_error", "the dashboard met an error of its own: the administrator will find it in the log", {}
