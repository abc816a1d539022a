"""The ways in which a request, or the backend's start, can fail."""

from typing import Literal

Code = Literal[
    "bad_link",
    "bad_lifetime",
    "bad_profile",
    "bad_request",
    "bad_selector",
    "engine_refused",
    "engine_unavailable",
    "internal_error",
    "limit_exceeded",
    "link_not_found",
    "not_permitted",
    "storage_failed",
    "unknown_profile",
    "unknown_sliver",
    "unsupported_version",
]

_MAX_QUOTED_CHARACTERS = 80


class RequestError(Exception):
    """A refusal. The message is for the user, and `details` are for the client program."""

    def __init__(self, code: Code, message: str, **details: str) -> None:
        super().__init__(message)
        self.code: Code = code
        self.details = details


class StartupError(Exception):
    """The backend cannot run. The message is for the administrator."""


def quote(text: str) -> str:
    """Make a user's text fit for a one-line message: short, with control characters escaped."""
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[:_MAX_QUOTED_CHARACTERS] + "..."
    return repr(text)
