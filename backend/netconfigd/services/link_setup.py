"""Sets up a standing link or a run's from a user's words, and tells the user what to expect of it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import TypeVar

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.grammar import split_link
from netconfig.shared.links.model import PipeSettings
from netconfig.shared.links.pipes import SEED_BITS, SettledLink, settle_pipes
from netconfig.shared.links.summary import figures
from netconfigd.access.lifetime import parse_lifetime
from netconfigd.access.limits import quota_notes
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine, Stock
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


class LinkSetup:
    def __init__(
        self,
        engine: Engine,
        transactions: Transactions,
        links: LinkService,
        runs: RunService,
        profiles: ProfileService,
        policy: Policy,
    ) -> None:
        self._engine = engine
        self._transactions = transactions
        self._links = links
        self._runs = runs
        self._profiles = profiles
        self._policy = policy

    @serves(ops.Configure)
    def configure(self, context: Context, request: ops.Configure) -> records.Change:
        owner, key = context.owner, link_key(request.type, request.selector)
        seconds = self._kept_lifetime(owner, key, request.lifetime) or self._policy.lifetime(owner, request.lifetime)
        with closing(Stock(self._engine)) as stock:
            context = replace(context, stock=stock)
            settled = self._settle(context, request, lambda: self._links.settings_of(owner, key))
            change = self._links.configure(
                context, key, settled, seconds, with_replaced_tables=request.with_replaced_files
            )
        return self._with_outlook(context, settled, change)

    @serves(ops.StartRun)
    def start_run(self, context: Context, request: ops.StartRun) -> ops.RunStarted:
        selector = parse_selector(request.selector or "any")
        with closing(Stock(self._engine)) as stock:
            context = replace(context, stock=stock)
            settled = self._settle(context, request)
            order = RunOrder(request.command, request.guard, self._tolerance_ns(request.tolerance))
            change = self._runs.start(context, selector, settled, order)
        return self._with_outlook(context, settled, change)

    def _kept_lifetime(self, owner: Owner, key: LinkKey, lifetime: str | None) -> int | None:
        """Let a change ask for what the link has left, even under a stricter policy. It is never extended."""
        if lifetime is None or (asked := parse_lifetime(lifetime)) <= self._policy.limits(owner).max_lifetime:
            return None
        left = self._links.seconds_left(owner, key)
        return min(asked, left) if asked <= left + _REQUEST_SECONDS else None

    def _tolerance_ns(self, text: str | None) -> int | None:
        """Have the engine read a tolerance, which is spelt as a delay is."""
        if text is None:
            return None
        with suppress(InvalidInputError):
            if nanoseconds := self._engine.read_options(["delay", text], {}).delay_ns:
                return nanoseconds
        problem = f"the tolerance {quote(text)} is not a time above zero and within an hour"
        raise RequestError("bad_link", f"{problem}: write, for example, 5ms")

    def _settle(
        self, context: Context, request: ops.Configure | ops.StartRun, earlier: Callable[[], list[PipeSettings]] = list
    ) -> SettledLink:
        owner = context.owner
        settled = settle_pipes(
            split_link(request.words),
            find_profile=lambda name: self._profiles.find(owner, name, request.profile_files, request.files),
            find_table=lambda name: self._profiles.find_table(owner, name) or request.files.get(name),
            read_options=self._engine.read_options,
            draw_seed=lambda: secrets.randbits(SEED_BITS),
            earlier=earlier,
        )
        # Without tables, a link is built in a moment.
        if settled.tables:
            self._transactions.prepare(context, settled)
        return settled

    def _with_outlook(self, context: Context, settled: SettledLink, change: AnyChange) -> AnyChange:
        if not settled.pipes:
            change.notes.append("this link has neither IN nor OUT, so the traffic that it matches is not emulated")
        change.notes += quota_notes(self._policy.limits(context.owner), settled.pipes.values())
        change.notes += _trace_notes(settled, change.links[0])
        if context.dry_run:
            read = self._engine.read_options
            pipes = {side: read(pipe.options.split(), settled.tables) for side, pipe in settled.pipes.items()}
            change.delivers = figures(pipes).to_dict()
        return change


def _trace_notes(settled: SettledLink, link: records.Link) -> Iterator[str]:
    yield from settled.notes
    for direction in settled.pipes:
        side, progress = direction.upper(), link.pipes[direction].trace
        if progress and link.expires and (progress.started or 0) >= link.expires:
            yield f"the link expires before {side}'s trace starts: give it a longer lifetime with -t"
        if progress and progress.phase == "ended":
            yield f"{side}'s trace has ended already: give a new trace-start, or delete the link and set it again"
