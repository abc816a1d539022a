"""What the policy in force means for one sliver. Nothing here waits: accounts are taken as last seen."""

from dataclasses import replace

from netconfig.shared.records import Mode
from netconfigd.access.accounts import Accounts
from netconfigd.access.config import Config, Definition
from netconfigd.access.lifetime import parse_lifetime
from netconfigd.access.limits import Limits, check_lifetime
from netconfigd.errors import RequestError
from netconfigd.linux import cgroups
from netconfigd.model import Account, Binding, KnownAccount, Owner, SearchWord

ROOT = Owner("uid", "0")
# The owner of a request that is answered without asking whose it is. No policy can give a sliver this name.
NOBODY = Owner("name", "")

MAX_SEARCH_WORDS = 20
# Below it are names such as mail and backup, which a search more likely means as words.
_FIRST_USER_UID = 1000


class Policy:
    def __init__(self, config: Config, accounts: Accounts, mode: Mode = "service") -> None:
        self.mode = mode
        # A reload puts another in its place.
        self.config = config
        self.accounts = accounts
        # Whose account each uid's data is, as `Departures` keeps it. Any thread may read it.
        self.known_accounts: dict[int, KnownAccount] = {}

    def definition(self, owner: Owner) -> Definition | None:
        config = self.config
        return config.definitions.get(owner.identity) if owner.uid is None else config.by_uid.get(owner.uid)

    def account(self, owner: Owner) -> Account | None:
        return None if owner.uid is None else self.accounts.find(owner.identity)

    def name(self, owner: Owner) -> str:
        definition = self.definition(owner)
        return definition.name if definition else "root" if owner == ROOT else owner.identity

    def account_name(self, owner: Owner) -> str | None:
        known = self.known_accounts.get(owner.uid or 0)
        return known.name if known else None

    def names(self, owner: Owner) -> tuple[str, str | None]:
        return self.name(owner), self.account_name(owner)

    def read_search(self, search: str | None) -> list[SearchWord]:
        """Split a search into words, and find the uids that each names. The database knows only their numbers."""
        words = (search or "").lower().split()
        if len(words) > MAX_SEARCH_WORDS:
            raise RequestError("bad_request", f"a search has at most {MAX_SEARCH_WORDS} words: leave some out")
        if not words:
            return []
        names = [(0, "root"), *((uid, each.name.lower()) for uid, each in self.config.by_uid.items())]
        names += ((uid, known.name.lower()) for uid, known in list(self.known_accounts.items()) if known.name)
        return [_search_word(word, names) for word in words]

    def known_by(self, owner: Owner) -> tuple[str, str]:
        """Return how the sliver's packets are told from others, as a kind and a value."""
        if owner.uid is not None:
            return "uid", owner.identity
        definition = self.definition(owner)
        if definition and definition.interface:
            return "interface", definition.interface
        return ("cgroup", definition.cgroup) if definition and definition.cgroup else ("nothing", "")

    def limits(self, owner: Owner) -> Limits:
        """Return the defaults, overridden by the sliver's groups and then by its own tables."""
        config, account = self.config, self.account(owner)
        layers = [overrides for group, overrides in config.by_group.items() if account and group in account.groups]
        if account and account.name not in config.definitions:
            layers.append(config.by_sliver.get(account.name, {}))
        layers += (config.by_sliver.get(name, {}) for name in (owner.identity, self.name(owner)))
        overrides = {key: value for layer in layers for key, value in layer.items()}
        # Root must be able to try a link, however little the others may do.
        base = Limits() if owner == ROOT else config.limits
        return replace(base, **overrides) if overrides else base

    def lifetime(self, owner: Owner, asked: str | None) -> int:
        """Return the seconds that a link or a topology is to live, or refuse them."""
        limits = self.limits(owner)
        if asked is None:
            return min(self.config.default_lifetime, limits.max_lifetime)
        check_lifetime(limits, seconds := parse_lifetime(asked))
        return seconds

    def binding(self, owner: Owner) -> Binding:
        limits, (kind, value) = self.limits(owner), self.known_by(owner)
        identity, problem = None, None
        if kind == "nothing":
            problem = f"the policy no longer defines {owner}, so no packet is its own: tell the administrator"
        elif kind != "cgroup":
            identity = f"{kind} {value}"
        elif cgroup := cgroups.find(value):
            identity = f"cgroup {cgroup.id}"
        else:
            problem = f"the sliver's cgroup, {value}, does not exist now: its links take effect when it does"
        return Binding(identity, limits.buffered_bytes, limits.spill_bytes, limits.packets_per_second, problem)


def _search_word(word: str, names: list[tuple[int, str]]) -> SearchWord:
    if users := [str(uid) for uid, name in names if name == word and uid >= _FIRST_USER_UID]:
        return SearchWord(word, users, is_user=True)
    uids = [word] if word.isdigit() else [str(uid) for uid, name in names if word in name]
    return SearchWord(word, uids, is_user=False)
