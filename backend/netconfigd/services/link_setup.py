"""Sets up a standing link or a run's from a user's words, and tells the user what to expect of it."""

import hashlib
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.grammar import split_link
from netconfig.shared.links.model import PipeSettings
from netconfig.shared.links.pipes import SEED_BITS, ResolvedLink, resolve_pipes
from netconfig.shared.links.summary import figures
from netconfigd.access.lifetime import parse_lifetime
from netconfigd.access.limits import quota_notes
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine
from netconfigd.errors import RequestError
from netconfigd.model import Context, LinkKey, Owner, link_key
from netconfigd.selector import parse_selector
from netconfigd.services.links import LinkService
from netconfigd.services.profiles import ProfileService
from netconfigd.services.runs import RunOrder, RunService
from netconfigd.services.transactions import Transactions
from netconfigd.serving import serves

# By how much a client's reckoning of the time left may lag ours.
_REQUEST_SECONDS = 15

AnyChange = TypeVar("AnyChange", bound=records.Change)


@dataclass
class LinkSetup:
    _engine: Engine
    _transactions: Transactions
    _links: LinkService
    _runs: RunService
    _profiles: ProfileService
    _policy: Policy

    @serves(ops.Configure)
    def configure(self, context: Context, request: ops.Configure) -> records.Change:
        owner, key = context.owner, link_key(request.type, request.selector)
        seconds = self._kept_lifetime(owner, key, request.lifetime) or self._policy.lifetime(owner, request.lifetime)
        with self._engine.prebuilding() as prebuilt:
            context = replace(context, prebuilt=prebuilt)
            resolved = self._prepare(context, request, lambda: self._links.settings_of(owner, key))
            change = self._links.configure(context, key, resolved, seconds, request)
        return self.with_forecast(context, resolved, change)

    @serves(ops.StartRun)
    def start_run(self, context: Context, request: ops.StartRun) -> ops.RunStarted:
        selector = parse_selector(request.selector or "any")
        with self._engine.prebuilding() as prebuilt:
            context = replace(context, prebuilt=prebuilt)
            resolved = self._prepare(context, request)
            order = RunOrder(request.command, request.guard, self.tolerance_ns(request.tolerance))
            change = self._runs.start(context, selector, resolved, order)
        return self.with_forecast(context, resolved, change)

    def _kept_lifetime(self, owner: Owner, key: LinkKey, lifetime: str | None) -> int | None:
        """Let a change ask for what the link has left, even under a stricter policy. It is never extended."""
        if lifetime is None or (asked := parse_lifetime(lifetime)) <= self._policy.limits(owner).max_lifetime:
            return None
        left = self._links.seconds_left(owner, key)
        return min(asked, left) if asked <= left + _REQUEST_SECONDS else None

    def tolerance_ns(self, text: str | None) -> int | None:
        """Have the engine read a tolerance, which is spelt as a delay is."""
        if text is None:
            return None
        with suppress(InvalidInputError):
            if nanoseconds := self._engine.read_options(["delay", text], {}).delay_ns:
                return nanoseconds
        problem = f"the tolerance {quote(text)} is not a time above zero and within an hour"
        raise RequestError("bad_link", f"{problem}: write, for example, 5ms")

    def resolve(
        self, owner: Owner, request: ops.Configure | ops.RunOrder, earlier: Callable[[], list[PipeSettings]] = list
    ) -> ResolvedLink:
        resolved = resolve_pipes(
            split_link(request.words),
            find_profile=lambda name: self._profiles.find(owner, name, request.profile_files, request.files),
            find_table=lambda name: self._profiles.find_table(owner, name) or request.files.get(name),
            read_options=self._engine.read_options,
            draw_seed=partial(_draw_seed, request.seed if isinstance(request, ops.RunOrder) else None),
            earlier=earlier,
        )
        return replace(resolved, sources=request.sources)

    def _prepare(
        self, context: Context, request: ops.Configure | ops.StartRun, earlier: Callable[[], list[PipeSettings]] = list
    ) -> ResolvedLink:
        resolved = self.resolve(context.owner, request, earlier)
        # Without tables, a link is built in a moment.
        if resolved.tables:
            self._transactions.prepare(context, resolved)
        return resolved

    def with_forecast(self, context: Context, resolved: ResolvedLink, change: AnyChange) -> AnyChange:
        if not resolved.pipes:
            change.notes.append("this link has neither IN nor OUT, so the traffic that it matches is not emulated")
        change.notes += quota_notes(self._policy.limits(context.owner), resolved.pipes.values())
        change.notes += _trace_notes(resolved, change.links[0])
        if context.dry_run:
            change.delivers = figures(resolved.parsed).to_dict()
        return change


def _draw_seed(given: int | None, purpose: str) -> int:
    """Derive it from `given`, if any, so that links which differ in other ways still get the same seeds."""
    if given is None:
        return secrets.randbits(SEED_BITS)
    return int.from_bytes(hashlib.sha256(f"{given} {purpose}".encode()).digest()[: SEED_BITS // 8], "big")


def _trace_notes(resolved: ResolvedLink, link: records.Link) -> Iterator[str]:
    yield from resolved.notes
    for direction in resolved.pipes:
        side, progress = direction.upper(), link.pipes[direction].trace
        if progress and link.expires and (progress.started or 0) >= link.expires:
            yield f"the link expires before {side}'s trace starts: give it a longer lifetime with -t"
        if progress and progress.phase == "ended":
            yield f"{side}'s trace has ended already: give a new trace-start, or delete the link and set it again"
