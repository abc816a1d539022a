"""Profiles."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask.typing import ResponseReturnValue

from netconfig import InvalidInputError, NetconfigError
from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig_webui.api.operations import operation
from netconfig_webui.api.schemas import FILES, TEXT, body
from netconfig_webui.auth import client

_CONTENT = TEXT | {"description": "A profile, in any of its formats.", "examples": ['in = "bw 2Mbit/s delay 20ms"']}


@operation("GET /profiles", ops.Profiles, "sliver")
def list_profiles(sliver: str | None = None) -> ResponseReturnValue:
    """List the profiles: yours, the site's and the shipped ones."""
    return {"profiles": [profile.to_dict() for profile in client(sliver).profiles()]}


@operation("GET /profiles/{profile_name}", records.Profile, "sliver")
def get_profile(profile_name: str, sliver: str | None = None) -> ResponseReturnValue:
    """Describe one profile."""
    with _unknown_is_not_found():
        return client(sliver).profile(profile_name).to_dict()


@operation(
    "PUT /profiles/{profile_name}",
    records.ProfileChange,
    "sliver dry_run",
    body("content", content=_CONTENT, files=FILES),
    may_create=True,
)
def store_profile(
    profile_name: str,
    content: str,
    files: dict[str, str] | None = None,
    sliver: str | None = None,
    dry_run: bool = False,
) -> ResponseReturnValue:
    """Store a profile of your own, with the tables that it cites, or replace it."""
    owner = client(sliver, (files or {}) | {profile_name: content})
    change = owner.add_profile(profile_name, profile_name, dry_run=dry_run)
    return change.to_dict(), 201 if change.action == "added" and not dry_run else 200


@operation("DELETE /profiles/{profile_name}", records.ProfileChange, "sliver dry_run")
def delete_profile(profile_name: str, sliver: str | None = None, dry_run: bool = False) -> ResponseReturnValue:
    """Delete a stored profile. Links that were set from it stay as they are."""
    with _unknown_is_not_found():
        return client(sliver).delete_profile(profile_name, dry_run=dry_run).to_dict()


@contextmanager
def _unknown_is_not_found() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise NetconfigError("not_found", error.message) if error.code == "unknown_profile" else error from None
