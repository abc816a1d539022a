"""A sliver's stored profiles, in front of the site's and ours."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import quote
from netconfig.shared.links.library import ProfileLibrary, read_user_profile
from netconfig.shared.links.model import DIRECTIONS
from netconfig.shared.links.options import ReadOptions
from netconfig.shared.links.profile_formats import Definition
from netconfig.shared.links.profiles import Profile, parse_profile
from netconfig.shared.links.summary import by_name, summarise
from netconfigd.errors import RequestError
from netconfigd.model import Context, Owner, StoredProfile
from netconfigd.services.transactions import Edit, Transactions
from netconfigd.serving import serves
from netconfigd.store.store import Store

MAX_NAME_CHARACTERS = 64

_OWNERS = {"site": "this site's", "shipped": "a shipped"}


@dataclass
class ProfileService:
    _store: Store
    _library: ProfileLibrary
    _transactions: Transactions
    _read_options: ReadOptions

    def find(self, owner: Owner, name: str, profiles: Mapping[str, Definition], tables: Mapping[str, str]) -> Profile:
        """Find what a name stands for. `profiles` and `tables` are the user's files that came with the request."""
        stored = self._stored(owner, name)
        if stored is None:
            return self._library.find(name, profiles, tables)
        return parse_profile(
            stored.name, "stored", stored.definition, lambda cited: self.find_table(owner, stored.tables.get(cited, ""))
        )

    def find_table(self, owner: Owner, name: str) -> str | None:
        sliver = self._store.find_sliver(owner)
        return self._store.tables(sliver, [name]).get(name) if sliver else None

    @serves(ops.ListProfiles)
    def summaries(self, context: Context, request: ops.ListProfiles) -> ops.Profiles:
        """Describe the profile that each name stands for."""
        sliver = self._store.find_sliver(context.owner)
        stored = {profile.name: profile.summary for profile in self._store.profiles(sliver)} if sliver else {}
        return ops.Profiles(profiles=by_name((self._library.summaries(self._read_options) | stored).values()))

    @serves(ops.ShowProfile)
    def show(self, context: Context, request: ops.ShowProfile) -> ops.OneProfile:
        if stored := self._stored(context.owner, request.name):
            return ops.OneProfile(profile=stored.summary)
        profile = self._library.find(request.name, request.profile_files, request.files)
        return ops.OneProfile(profile=summarise(profile, self._read_options))

    @serves(ops.FetchTable)
    def fetch_table(self, context: Context, request: ops.FetchTable) -> ops.TableText:
        return ops.TableText(text=self.find_table(context.owner, request.name))

    @serves(ops.FetchProfile)
    def fetch(self, context: Context, request: ops.FetchProfile) -> ops.ProfileSource:
        owner, name = context.owner, request.name
        profile = self.find(owner, name, {}, {})
        cited: dict[str, str] = {}
        if stored := self._stored(owner, name):
            cited = {table: profile.find_table(table) or "" for table in stored.tables}
        else:
            summarise(profile, self._read_options, cited)
        use = profile.use
        return ops.ProfileSource(name=use.name, origin=use.origin, definition=profile.definition(), files=cited)

    @serves(ops.AddProfile)
    def add(self, context: Context, request: ops.AddProfile) -> records.ProfileChange:
        """Store the one profile among the files, with the tables that it cites, or replace the one of that name."""
        name = _checked_name(request.name)
        if len(request.profile_files) != 1:
            raise RequestError("bad_request", "profile_add needs one profile in profile_files")
        ((path, definition),) = request.profile_files.items()
        profile = read_user_profile(path, definition, request.files)
        # A profile may also be written from what `show` prints, which names tables that the sliver has.
        from_files = profile.find_table
        profile = replace(profile, find_table=lambda n: self.find_table(context.owner, n) or from_files(n))
        stored, cited = prepare_profile(name, profile, self._read_options)
        sliver = self._store.sliver_for(context.owner)
        action = "replaced" if self._store.find_profile(sliver, name) else "added"
        self._transactions.apply(context, Edit(sliver, profiles=[(action, stored)], tables=cited))
        hidden = self._library.origin(name)
        notes = [f"for you, it hides {_OWNERS[hidden]} profile of that name"] if hidden else []
        return _report(context, action, stored, notes)

    @serves(ops.DeleteProfile)
    def delete(self, context: Context, request: ops.DeleteProfile) -> records.ProfileChange:
        """Remove a stored profile. Links that were set from it keep their options."""
        name = request.name
        stored = self._stored(context.owner, name)
        if stored is None:
            origin = self._library.origin(name)
            advice = f"that is {_OWNERS[origin]} profile" if origin else "'netconfig profile list' shows yours"
            raise RequestError("unknown_profile", f"you have no stored profile {quote(name)} to delete: {advice}")
        sliver = self._store.sliver_for(context.owner)
        self._transactions.apply(context, Edit(sliver, profiles=[("deleted", stored)]))
        return _report(context, "deleted", stored, [])

    def _stored(self, owner: Owner, name: str) -> StoredProfile | None:
        sliver = self._store.find_sliver(owner)
        return self._store.find_profile(sliver, name.lower()) if sliver else None


def prepare_profile(name: str, profile: Profile, read_options: ReadOptions) -> tuple[StoredProfile, dict[str, str]]:
    """Check a profile, and return it as it is stored, with the tables that it cites by their stored names."""
    name = _checked_name(name)
    cited: dict[str, str] = {}
    summary = summarise(profile, read_options, cited).replace(name=name, origin="stored")
    names = {written: f"file:{hashlib.sha256(text.encode()).hexdigest()}" for written, text in cited.items()}
    tables = {names[written]: text for written, text in cited.items()}
    # A link may play either direction of a profile's trace, so the profile holds the recordings of both.
    recordings = read_options([], tables).described_recordings if tables else []
    return StoredProfile(name, profile.definition(), names, summary, recordings), tables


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


def _report(context: Context, action: str, profile: StoredProfile, notes: list[str]) -> records.ProfileChange:
    return records.ProfileChange(action=action, dry_run=context.dry_run, profile=profile.summary, notes=notes)
