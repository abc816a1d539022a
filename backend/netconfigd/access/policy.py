"""What the policy in force means for one sliver. Nothing here waits: accounts are taken as last seen."""

from dataclasses import replace

from netconfigd.access.accounts import Accounts
from netconfigd.access.config import Config, Definition
from netconfigd.access.lifetime import parse_lifetime
from netconfigd.access.limits import Limits, check_lifetime
from netconfigd.linux import cgroups
from netconfigd.model import Account, Binding, Owner

ROOT = Owner("uid", "0")
# The owner of a request that is answered without asking whose it is. No policy can give a sliver this name.
NOBODY = Owner("name", "")


class Policy:
    def __init__(self, config: Config, accounts: Accounts) -> None:
        # A reload puts another in its place.
        self.config = config
        self.accounts = accounts

    def definition(self, owner: Owner) -> Definition | None:
        config = self.config
        return config.definitions.get(owner.identity) if owner.uid is None else config.by_uid.get(owner.uid)

    def account(self, owner: Owner) -> Account | None:
        return None if owner.uid is None else self.accounts.find(owner.identity)

    def name(self, owner: Owner) -> str:
        definition = self.definition(owner)
        return definition.name if definition else "root" if owner == ROOT else owner.identity

    def uids_called(self, search: str | None) -> list[str]:
        """Return those whose name has this text. The database knows only their numbers."""
        names = {"0": "root"} | {str(uid): each.name for uid, each in self.config.by_uid.items()}
        return [uid for uid, name in names.items() if search and search.lower() in name.lower()]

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
