"""Runs: a link for one process and its children, which lasts as long as that process."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.links.pipes import ResolvedLink
from netconfigd.access.policy import Policy
from netconfigd.engine.emulation import Emulation
from netconfigd.engine.fidelity import add_up, left_the_run
from netconfigd.engine.rules import MAX_RUN_NUMBER, FreePipeNumbers
from netconfigd.errors import RequestError
from netconfigd.linux import cgroups
from netconfigd.linux.clock import Clock
from netconfigd.linux.netlink import bytes_left_behind
from netconfigd.model import NEVER_MS, Action, Context, LinkKey, Run, Sliver, link_key
from netconfigd.selector import Selector
from netconfigd.services.links import LinkService, check_link_revision, describe_change
from netconfigd.services.reports import ReportService
from netconfigd.services.run_processes import Members, count_outliving, find_guard
from netconfigd.services.transactions import Edit, Transactions
from netconfigd.serving import serves
from netconfigd.store.store import Store
from netconfigd.worker import give_way

# Runs whose cgroup cannot be removed yet, beyond those that the sliver's limit of links allows.
_MAX_LINGERING = 100
# After its command has ended, a run's link is kept while its client is heard from this often, to let it drain.
_GRACE_SECONDS = 1.5
# For one look at the runs' processes, after which requests get their turn.
_WATCH_SECONDS = 0.005


@dataclass(frozen=True)
class RunOrder:
    """What a caller says of its run, besides the link. `guard` is a pid in the caller's own namespace."""

    command: list[str]
    guard: int | None = None
    tolerance_ns: int | None = None


@dataclass
class RunService:
    _store: Store
    _emulation: Emulation
    _transactions: Transactions
    _links: LinkService
    _reports: ReportService
    _policy: Policy
    _clock: Clock

    def __post_init__(self) -> None:
        self._heard_of_at: dict[int, float] = {}
        self._members: dict[int, Members] = {}
        # Those that `watch` has yet to look at in this round, each with its sliver's id.
        self._unwatched: deque[tuple[int, Run]] = deque()
        self.on_start: Callable[[], object] = lambda: None

    def start(self, context: Context, selector: Selector, resolved: ResolvedLink, order: RunOrder) -> ops.RunStarted:
        """Move the calling process into a new cgroup, and give that a link."""
        sliver = self._store.sliver_for(context.owner)
        with self._caller(context, sliver) as process:
            named = process.name_cgroup()
            guard = find_guard(process.pid, order.guard) if order.guard else None
            run = Run(0, 0, named, process.pid, process.started, guard, order.tolerance_ns)
            if context.dry_run:
                used = {link.run.number for link in self._store.links(sliver) if link.run}
                number = next(number for number in range(1, MAX_RUN_NUMBER) if number not in used)
                return self._link(context, sliver, replace(run, number=number), selector, resolved, None)
            with self._store.transaction():
                self._store.save_sliver(sliver, self._policy.account(sliver.owner))
                run = self._store.runs.add(sliver, run, order.command)
            try:
                run = replace(run, cgroup=cgroups.make(named))
                change = self._link(context, sliver, run, selector, resolved, process)
            except Exception:
                with suppress(sqlite3.Error):
                    self._clear_away(run)
                raise
        self.on_start()
        if named.path.count(cgroups.NAME_PREFIX) > 1:
            self._note_change_of_sliver(sliver, run)
        return change.replace(cgroup_id=run.cgroup.id)

    @serves(ops.RunTraffic)
    def traffic(self, context: Context, request: ops.RunTraffic) -> ops.Traffic:
        sliver = self._store.sliver_for(context.owner)
        for link in self._store.links(sliver):
            if link.run and link.run.id == request.run:
                self._heard_of_at[link.run.id] = time.monotonic()
                pipes = self._emulation.describe(sliver, [link])[0].pipes.values()
                moved = sum(pipe.packets + pipe.delivered for pipe in pipes)
                is_held = any(pipe.held_packets for pipe in pipes)
                under_way = is_held or bool(moved and bytes_left_behind(link.run.cgroup.id))
                return ops.Traffic(under_way=under_way, moved=moved, processes=count_outliving(link.run))
        return ops.Traffic(under_way=False, moved=0, processes=0)

    @serves(ops.FinishRun)
    def finish(self, context: Context, request: ops.FinishRun) -> ops.OneReport:
        """End a run, unless it has ended, and return its final report."""
        sliver = self._store.sliver_for(context.owner)
        for link in self._store.links(sliver):
            if link.run and link.run.id == request.run:
                self._look_for_losses(sliver.id, link.run)
                with self._reports.having_seen(request.run, request.congestion_controls):
                    self.end(context, request.run)
        return ops.OneReport(report=self._reports.by_run(context.owner, request.run))

    @serves(ops.Remove)
    def remove(self, context: Context, request: ops.Remove) -> records.Change:
        """End one of a sliver's links, one of its runs or, with neither, all of them."""
        if request.type or request.selector:
            if request.run is not None:
                raise RequestError("bad_request", "name a link or a run, not both")
            return self._links.delete_link(context, link_key(request.type, request.selector), "removed", request)
        if request.if_match is not None:
            self._check_revisions(context, request)
        change = self.end(context, request.run, by_force=True)
        if request.run is not None and not change.links:
            message = f"that sliver has no run {request.run}: 'show --sliver' lists its links"
            raise RequestError("link_not_found", message)
        return change

    def _check_revisions(self, context: Context, request: ops.Remove) -> None:
        for link in self._store.links(self._store.sliver_for(context.owner)):
            if request.run in (None, link.key.run):
                check_link_revision(request, link.key, link)

    def end(self, context: Context, run_id: int | None, *, by_force: bool = False) -> records.Change:
        """End one run or, with None, every link of the sliver's. No process is ended."""
        sliver = self._store.sliver_for(context.owner)
        runs = [link.run for link in self._store.links(sliver) if link.run and run_id in (None, link.run.id)]
        action: Action = "removed" if by_force else "finished"
        change = self._links.delete_where(context, lambda link: run_id in (None, link.key.run), action)
        for run in [] if context.dry_run else reversed(runs):
            # The link has ended for good, and `reap` tries the rest again.
            with suppress(sqlite3.Error):
                self._clear_away(run)
        return change

    def reap(self, *, of_earlier_boots_only: bool = False, at_once: bool = False) -> None:
        """End the runs whose process has gone without a word, and remove the cgroups that are left."""
        for sliver_id, run, has_link in self._store.runs.all():
            # Each step below bears being late, for a run that has ended meanwhile.
            give_way(None)
            if of_earlier_boots_only and run.started.startswith(cgroups.boot_id()):
                continue
            if has_link and _is_abandoned(run):
                self._abandon(sliver_id, run)
                continue
            if has_link and cgroups.start_of(run.pid) == run.started:
                continue
            now = time.monotonic()
            if has_link and not at_once and now - self._heard_of_at.setdefault(run.id, now) < _GRACE_SECONDS:
                continue
            if has_link:
                self._end_link(sliver_id, run)
            self._clear_away(run)

    def are_any_left(self) -> bool:
        """Say whether a run is under way, or has a cgroup that is still to be removed."""
        return any(self._store.runs.all())

    def remove_cgroups(self) -> None:
        """Hand all runs' processes back, for a private backend that is stopped. No later one will know of them."""
        for _, run, _ in self._store.runs.all():
            cgroups.remove(run.cgroup)

    def watch(self) -> bool:
        """Look for runs that have lost a process, or their guard. Return whether there are runs to look at again."""
        if not self._unwatched:
            self._unwatched += ((sliver_id, run) for sliver_id, run, has_link in self._store.runs.all() if has_link)
        has_runs, deadline = bool(self._unwatched), time.monotonic() + _WATCH_SECONDS
        while self._unwatched and time.monotonic() < deadline:
            sliver_id, run = self._unwatched.popleft()
            if _is_abandoned(run):
                self._abandon(sliver_id, run)
            else:
                self._look_for_losses(sliver_id, run)
        return has_runs

    def _abandon(self, sliver_id: int, run: Run) -> None:
        """End a run whose guard has died. A batch system may kill the guard and never look into the run's cgroup."""
        cgroups.kill(run.cgroup)
        if not cgroups.members(run.cgroup):
            self._end_link(sliver_id, run)
            self._clear_away(run)

    def _end_link(self, sliver_id: int, run: Run) -> None:
        sliver = self._store.sliver(sliver_id)
        links = self._store.links(sliver)
        if ended := [link for link in links if link.key.run == run.id]:
            self._transactions.end(None, "finished", [Edit(sliver, links, ended=ended)])

    def _look_for_losses(self, sliver_id: int, run: Run) -> None:
        if processes := self._members.setdefault(run.id, Members()).count_newly_left(run):
            self._note_loss(sliver_id, run, processes)

    def _note_change_of_sliver(self, sliver: Sliver, inner: Run) -> None:
        """Note that a run started with sudo has left the runs around it, since a packet has only one sliver."""
        for sliver_id, run, has_link in self._store.runs.all():
            if has_link and sliver_id != sliver.id and run.contains(inner.cgroup):
                self._note_loss(sliver_id, run, 1)

    def _note_loss(self, sliver_id: int, run: Run, processes: int) -> None:
        sliver = self._store.sliver(sliver_id)
        for link in self._store.links(sliver):
            if link.key.run == run.id:
                retired = add_up(link.retired, left_the_run(processes, self._clock()))
                with self._store.transaction():
                    self._store.save_link(sliver, replace(link, retired=retired))

    def _caller(self, context: Context, sliver: Sliver) -> cgroups.Process:
        caller = context.caller
        self._transactions.check_not_suspended(sliver)
        if self._policy.known_by(sliver.owner)[0] == "interface":
            raise RequestError(
                "not_permitted",
                "this sliver is known by its interface, where one command's packets look like another's: "
                "use a standing link, such as 'netconfig client any profile 3g'",
            )
        if caller.pid is None or caller.uid is None:
            message = "a run needs a socket, and this came by FIFOs: ask the administrator for fd_netconfig"
            raise RequestError("not_permitted", message)
        if (count := self._store.runs.count(sliver)) >= self._policy.limits(sliver.owner).links + _MAX_LINGERING:
            message = f"you have {count} runs whose cgroups are still in use, which is the limit: end their processes"
            raise RequestError("limit_exceeded", message)
        return cgroups.Process(caller.pid, caller.uid, caller.started)

    def _link(
        self,
        context: Context,
        sliver: Sliver,
        run: Run,
        selector: Selector,
        resolved: ResolvedLink,
        process: cgroups.Process | None,
    ) -> ops.RunStarted:
        def move_in() -> None:
            if process:
                self._store.runs.save_cgroup(run)
                process.move_to(run.cgroup)

        before, key = self._store.links(sliver), LinkKey("client", selector, run.id)
        link = replace(self._links.draft(key, None, resolved, FreePipeNumbers(sliver, before), NEVER_MS), run=run)
        edit = Edit(sliver, before, [("created", link)], tables=resolved.tables)
        commands = self._transactions.apply(context, edit, last_step=move_in)
        change = describe_change(context, "created", self._emulation.describe(sliver, [link]), commands)
        return ops.RunStarted(**vars(change), run=run.id if process else None, mode=self._policy.mode)

    def _clear_away(self, run: Run) -> None:
        self._heard_of_at.pop(run.id, None)
        self._members.pop(run.id, None)
        self._unwatched = deque(each for each in self._unwatched if each[1].id != run.id)
        if cgroups.remove(run.cgroup):
            with self._store.transaction(is_removal=True):
                self._store.runs.delete(run)


def _is_abandoned(run: Run) -> bool:
    # After a reboot, the run's cgroup is gone, and its path and number may be another's.
    is_of_this_boot = run.started.startswith(cgroups.boot_id())
    return is_of_this_boot and run.guard is not None and cgroups.start_of(run.guard.pid) != run.guard.started
