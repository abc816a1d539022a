"""The ways in which a request, or the backend's start, can fail."""

from typing import Literal

from netconfig.shared.errors import NetconfigError

Code = Literal[
    "account_unavailable",
    "bad_entry",
    "bad_file",
    "bad_link",
    "bad_lifetime",
    "bad_policy",
    "bad_profile",
    "bad_request",
    "bad_selector",
    "bad_token",
    "bad_topology",
    "bad_trace",
    "capture_ended",
    "conflict",
    "engine_refused",
    "engine_unavailable",
    "entry_not_found",
    "internal_error",
    "limit_exceeded",
    "link_not_found",
    "not_permitted",
    "on_hold",
    "storage_failed",
    "token_not_found",
    "topology_not_found",
    "unknown_profile",
    "unknown_sliver",
    "unsupported_version",
]


class RequestError(NetconfigError):
    """A refusal. The message is for the user."""

    def __init__(self, code: Code, message: str, **details: str) -> None:
        super().__init__(code, message, **details)


class StartupError(Exception):
    """The backend cannot run. The message is for the administrator."""
