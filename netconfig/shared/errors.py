"""Failures, sorted by what the caller can do about them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.shared.records import Report

_MAX_QUOTED_CHARACTERS = 80


class NetconfigError(Exception):
    """Any failure. `str()` gives the cause and the remedy, and `code` is a stable name for programs to test.

    `details` name what is wanted, such as a file, for the client to act on.
    """

    exit_status = 1

    def __init__(self, code: str, message: str, /, **details: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return self.message


class InvalidInputError(NetconfigError):
    """Something in the request is misspelt, out of range or ambiguous."""

    exit_status = 2


class LinkNotFoundError(NetconfigError):
    """The sliver has no such link. It may have expired."""

    exit_status = 3


class ConflictError(NetconfigError):
    """The link, entry or topology is no longer as `if_match` says, so nothing was changed."""


class NotPermittedError(NetconfigError):
    """The caller may not do this, or has reached a limit."""

    exit_status = 4


class BadTokenError(NotPermittedError):
    """The token is unknown, expired or revoked."""


class UnavailableError(NetconfigError):
    """The backend, its engine or its database is out of service."""

    exit_status = 5


class FidelityError(NetconfigError):
    """A strict run's link was degraded, or matched nothing."""

    # Far from the small numbers that commands use, and below those that shells keep for themselves.
    exit_status = 99
    report: Report


_CLASS_BY_CODE: dict[str, type[NetconfigError]] = {
    "bad_entry": InvalidInputError,
    "bad_file": InvalidInputError,
    "bad_link": InvalidInputError,
    "bad_lifetime": InvalidInputError,
    "bad_map": InvalidInputError,
    "bad_policy": InvalidInputError,
    "bad_profile": InvalidInputError,
    "bad_request": InvalidInputError,
    "bad_selector": InvalidInputError,
    "bad_topology": InvalidInputError,
    "bad_trace": InvalidInputError,
    "entry_not_found": InvalidInputError,
    "unknown_profile": InvalidInputError,
    "unknown_sliver": InvalidInputError,
    "conflict": ConflictError,
    "link_not_found": LinkNotFoundError,
    "topology_not_found": LinkNotFoundError,
    "bad_token": BadTokenError,
    "token_not_found": InvalidInputError,
    "limit_exceeded": NotPermittedError,
    "not_permitted": NotPermittedError,
    "account_unavailable": UnavailableError,
    "backend_unavailable": UnavailableError,
    "on_hold": UnavailableError,
    "no_reply": UnavailableError,
    "engine_unavailable": UnavailableError,
    "storage_failed": UnavailableError,
}


def backend_error(code: str, message: str, **details: str) -> NetconfigError:
    """Return the exception for one of the backend's refusals."""
    return _CLASS_BY_CODE.get(code, NetconfigError)(code, message, **details)


def quote(text: str) -> str:
    """Make a user's text fit for a one-line message: short, with control characters escaped."""
    # The end is kept, as that is where a path has the file's name.
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = f"{text[:30]}...{text[30 - _MAX_QUOTED_CHARACTERS :]}"
    return repr(text)
