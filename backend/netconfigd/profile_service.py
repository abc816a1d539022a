"""A sliver's stored profiles, in front of the site's and ours."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace

from netconfig.errors import quote
from netconfig.formats.profile import Definition
from netconfig.resolve.library import ProfileLibrary, read_user_profile
from netconfig.resolve.model import DIRECTIONS
from netconfig.resolve.options import ReadOptions
from netconfig.resolve.profiles import Profile, parse_profile
from netconfig.resolve.summary import by_name, summarise
from netconfigd.errors import RequestError
from netconfigd.ledger import Edit, Ledger
from netconfigd.model import Context, Json, Owner, StoredProfile
from netconfigd.store import Store

MAX_NAME_CHARACTERS = 64

_OWNERS = {"site": "this site's", "shipped": "a shipped"}


class ProfileService:
    """`profiles` and `tables`, wherever they are arguments, are the user's files that came with the request."""

    def __init__(self, store: Store, library: ProfileLibrary, ledger: Ledger, read_options: ReadOptions) -> None:
        self._store = store
        self._library = library
        self._read_options = read_options
        self._ledger = ledger

    def find(self, owner: Owner, name: str, profiles: Mapping[str, Definition], tables: Mapping[str, str]) -> Profile:
        stored = self._stored(owner, name)
        if stored is None:
            return self._library.find(name, profiles, tables)
        return parse_profile(
            stored.name, "stored", stored.definition, lambda cited: self.find_table(owner, stored.tables.get(cited, ""))
        )

    def find_table(self, owner: Owner, name: str) -> str | None:
        sliver = self._store.find_sliver(owner)
        return self._store.tables(sliver, [name]).get(name) if sliver else None

    def summaries(self, owner: Owner) -> list[Json]:
        """Describe the profile that each name stands for."""
        sliver = self._store.find_sliver(owner)
        stored = {profile.name: profile.summary for profile in self._store.profiles(sliver)} if sliver else {}
        return by_name((self._library.summaries(self._read_options) | stored).values())

    def show(self, owner: Owner, name: str, profiles: Mapping[str, Definition], tables: Mapping[str, str]) -> Json:
        stored = self._stored(owner, name)
        return stored.summary if stored else summarise(self._library.find(name, profiles, tables), self._read_options)

    def fetch(self, owner: Owner, name: str) -> Json:
        """Return all that it takes to use a profile in the user's own process."""
        profile = self.find(owner, name, {}, {})
        cited: dict[str, str] = {}
        if stored := self._stored(owner, name):
            cited = {table: profile.find_table(table) or "" for table in stored.tables}
        else:
            summarise(profile, self._read_options, cited)
        return {
            "name": profile.use.name,
            "origin": profile.use.origin,
            "definition": profile.definition(),
            "files": cited,
        }

    def add(self, context: Context, name: str, profiles: Mapping[str, Definition], tables: Mapping[str, str]) -> Json:
        """Store the one profile among the files, with the tables that it cites, or replace the one of that name."""
        name = _checked_name(name)
        if len(profiles) != 1:
            raise RequestError("bad_request", "profile_add needs one profile in profile_files")
        ((path, definition),) = profiles.items()
        profile = read_user_profile(path, definition, tables)
        # A profile may also be written from what `show` prints, which names tables that the sliver has.
        from_files = profile.find_table
        profile = replace(profile, find_table=lambda n: self.find_table(context.owner, n) or from_files(n))
        stored, cited = prepare_profile(name, profile, self._read_options)
        sliver = self._store.sliver_for(context.owner)
        action = "replaced" if self._store.find_profile(sliver, name) else "added"
        self._ledger.apply(context, Edit(sliver, profiles=[(action, stored)], tables=cited))
        hidden = self._library.origin(name)
        notes = [f"for you, it hides {_OWNERS[hidden]} profile of that name"] if hidden else []
        return _report(context, action, stored, notes)

    def delete(self, context: Context, name: str) -> Json:
        """Remove a stored profile. Links that were set from it keep their options."""
        stored = self._stored(context.owner, name)
        if stored is None:
            origin = self._library.origin(name)
            advice = f"that is {_OWNERS[origin]} profile" if origin else "'netconfig profile list' shows yours"
            raise RequestError("unknown_profile", f"you have no stored profile {quote(name)} to delete: {advice}")
        sliver = self._store.sliver_for(context.owner)
        self._ledger.apply(context, Edit(sliver, profiles=[("deleted", stored)]))
        return _report(context, "deleted", stored, [])

    def _stored(self, owner: Owner, name: str) -> StoredProfile | None:
        sliver = self._store.find_sliver(owner)
        return self._store.find_profile(sliver, name.lower()) if sliver else None


def prepare_profile(name: str, profile: Profile, read_options: ReadOptions) -> tuple[StoredProfile, dict[str, str]]:
    """Check a profile, and return it as it is stored, with the tables that it cites by their stored names."""
    name = _checked_name(name)
    cited: dict[str, str] = {}
    summary = summarise(profile, read_options, cited) | {"name": name, "origin": "stored"}
    names = {written: f"file:{hashlib.sha256(text.encode()).hexdigest()}" for written, text in cited.items()}
    tables = {names[written]: text for written, text in cited.items()}
    return StoredProfile(name, profile.definition(), names, summary), tables


def _checked_name(name: str) -> str:
    if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9._+-]*", name) or len(name) > MAX_NAME_CHARACTERS:
        raise RequestError(
            "bad_profile",
            f"{quote(name)} cannot name a profile: use up to {MAX_NAME_CHARACTERS} letters, digits and . _ + -, "
            "starting with a letter or a digit. The name comes before the file",
        )
    if name.lower() in DIRECTIONS:
        raise RequestError("bad_profile", f"{quote(name)} would be read as a direction: choose another name")
    return name.lower()


def _report(context: Context, action: str, profile: StoredProfile, notes: list[str]) -> Json:
    return {"action": action, "dry_run": context.dry_run, "profile": profile.summary, "notes": notes}
