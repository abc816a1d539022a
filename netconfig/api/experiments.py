"""The part of `Client` that is about whole experiments: runs, reports, saved set-ups, and what stands in their way."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from netconfig.api.backend import Backend, Lifetime, lifetime_text, numeric
from netconfig.api.report_file import read_past_run, with_recordings
from netconfig.api.run_plan import FilePath, Plan, RunSpec
from netconfig.api.run_watcher import capture_to_file
from netconfig.api.runs import CompletedRun, Run, command_words, own_link, plan_run, run_command
from netconfig.shared import operations as ops
from netconfig.shared.errors import LinkNotFoundError
from netconfig.shared.records import Applied, Check, Report, ReportSummary, Usage

if TYPE_CHECKING:
    from datetime import timedelta


class Experiments:
    _backend: Backend

    def run(
        self,
        link: str | Sequence[str],
        command: Sequence[FilePath],
        *,
        to: str | int = "any",
        report: FilePath | None = None,
        strict: bool = False,
        tolerance: str | timedelta | None = None,
        seed: int | None = None,
        server: str | None = None,
        capture: FilePath | None = None,
        **options: Any,
    ) -> CompletedRun:
        """Run a command on a link of its own, and wait for it. `options` are those of `subprocess.run`.

        `to` is a selector of remote ports and addresses, and `report` a file to write the report to. With `strict`,
        a command that succeeds on a link that was degraded or matched nothing raises FidelityError. `tolerance`, such
        as "5ms", is how late a packet may be. `seed` fixes the seeds that the link leaves open. `server` is a command
        for the shell, which runs at the far end of the link. `capture` is a file to write the packets to.
        """
        job = None if capture is None else capture_to_file(capture)
        spec = RunSpec(link, command_words(command), to, report, tolerance, seed, server, job)
        with self._backend.for_runs(are_plain=server is None) as backend:
            return run_command(plan_run(backend, spec), options, strict=strict)

    def run_like(
        self,
        past_report: FilePath,
        command: Sequence[FilePath],
        *,
        server: str | None = None,
        capture: FilePath | None = None,
        report: FilePath | None = None,
        strict: bool = False,
        **options: Any,
    ) -> CompletedRun:
        """Run a command on the link of a report's file. Neither of the commands that the report holds is run."""
        past = read_past_run(os.fspath(past_report))
        selector = past.report.link.selector if server is None else "any"
        job = None if capture is None else capture_to_file(capture)
        spec = RunSpec(
            past.words, command_words(command), selector, report, past.tolerance, None, server, job, past.files
        )
        with self._backend.for_runs(are_plain=server is None) as backend:
            plan = plan_run(backend, spec)
            past.check_same(plan.preview)
            return run_command(plan, options, strict=strict)

    @contextmanager
    def own_link(
        self,
        link: str | Sequence[str],
        *,
        to: str | int = "any",
        report: FilePath | None = None,
        strict: bool = False,
        tolerance: str | timedelta | None = None,
    ) -> Iterator[Run]:
        """Give this process, with all its threads, a link of its own for the length of a `with` block.

        It takes the sockets and the child processes that are made inside the block. The arguments are as for `run`.
        """
        spec = RunSpec(link, sys.orig_argv, to, report, tolerance)
        with self._backend.for_runs(are_plain=True) as backend, own_link(Plan(backend, spec), strict=strict) as run:
            yield run

    def reports(self) -> list[ReportSummary]:
        """List the kept reports of links that have ended, newest first."""
        return self._backend.call(ops.ListReports()).reports

    def report(self, id: int) -> Report:
        """Return a kept report."""
        return self._backend.call(ops.FetchReport(id=id)).report

    def link_report(self, type: str, selector: str | int) -> Report:
        """Return a link's report as it stands or, if the link has ended, its final one."""
        return self._backend.call(ops.FetchReport(type=type, selector=numeric(selector))).report

    def run_report(self, run: int) -> Report:
        """Return a run's report as it stands or, if the run has ended, its final one."""
        try:
            return self._backend.call(ops.FetchReport(run=run)).report
        except LinkNotFoundError:
            return self._backend.call(ops.ShowServerRun(run=run)).report

    def whole_report(self, report: Report) -> Report:
        """Add the recordings of a report's traces, as far as the node has them, so that `run --like` can repeat it."""
        return with_recordings(report, self._backend, {})

    def export(self) -> dict[str, Any]:
        """Return the sliver's standing links, stored profiles, tables and traces, as a document to save as JSON."""
        from netconfig.api.export_recordings import add_recordings

        return add_recordings(self._backend.call(ops.Export()), self._backend)

    def apply(
        self,
        source: dict[str, Any] | FilePath,
        *,
        lifetime: Lifetime | None = None,
        prune: bool = False,
        dry_run: bool = False,
    ) -> Applied:
        """Make the sliver's standing links those of a document, or of its file, and store its profiles, all at once.

        Links that it leaves out are deleted, and with `prune` stored profiles and traces too. `lifetime` is for the
        links that are created or changed.
        """
        from netconfig.api.export_file import apply_export
        from netconfig.api.export_recordings import send_with_recordings

        def send(document: dict[str, Any]) -> Applied:
            return self._backend.call(
                ops.Apply(document=document, lifetime=lifetime_text(lifetime), prune=prune, dry_run=dry_run)
            )

        return apply_export(source, lambda document: send_with_recordings(document, self._backend, send))

    def quota(self) -> Usage:
        """Return the sliver's limits, and how much of them it uses."""
        return self._backend.call(ops.ShowUsage()).sliver

    def doctor(self) -> list[Check]:
        """Check the node, and explain each link that has matched nothing. A backend that is down is a finding."""
        from netconfig.api.doctor import examine

        return examine(self._backend)
