"""`netconfig report`"""

import shlex
import time

from netconfig.api.client import Client
from netconfig.api.render import format_moment, link_name, link_rows, mode_rows, row, table, verdict_word
from netconfig.cli.arguments import Invocation
from netconfig.cli.table import LINK_TYPES
from netconfig.shared.errors import LinkNotFoundError, quote
from netconfig.shared.flags import refuse_extra, usage_error, whole_number
from netconfig.shared.records import Report, ReportSummary


def report(invocation: Invocation) -> None:
    client, words = invocation.client(), invocation.words
    if not words or words[0].lower() == "list":
        refuse_extra(words[1:], "report list")
        kept = client.reports()
        invocation.print({"reports": [each.to_dict() for each in kept]}, _listing(kept))
    else:
        found = _fetch(client, words)
        invocation.print(client.whole_report(found).to_dict() if invocation.json else {}, _render(found))


def _fetch(client: Client, words: list[str]) -> Report:
    first = words[0].lower()
    if first in (*LINK_TYPES, "run"):
        form = "report run RUN" if first == "run" else f"report {first} SELECTOR"
        if len(words) < 2:
            raise usage_error(f"'report {first}' does not say which: write '{form}'")
        refuse_extra(words[2:], form)
        return (
            client.run_report(whole_number("run", words[1])) if first == "run" else client.link_report(first, words[1])
        )
    if first != "last" and not first.isdigit():
        raise usage_error(f"unknown report {quote(words[0])}: write an ID from 'netconfig report', or TYPE SELECTOR")
    refuse_extra(words[1:], "report ID")
    if first != "last":
        return client.report(whole_number("report", first))
    if not (kept := client.reports()):
        raise LinkNotFoundError("link_not_found", "you have no kept report: one is kept when a link ends")
    return client.report(kept[0].id)


def _listing(kept: list[ReportSummary]) -> list[str]:
    rows = []
    for each in kept:
        run = "" if each.run is None else f"run {each.run}: "
        verdict = verdict_word(each.fidelity, matched=each.matched)
        rows.append([str(each.id), format_moment(each.ended), each.end, verdict, f"{run}{each.type} {each.selector}"])
    return table(["ID", "ENDED", "HOW", "FIDELITY", "LINK"], rows) if rows else ["no kept reports"]


def _render(report: Report) -> list[str]:
    lines = [link_name(report.link), *link_rows(report.link, time.time() if report.ended is None else None)]
    if report.ended is not None:
        lines.append(row("ended", f"{format_moment(report.ended)}: {report.end}; kept as report {report.id}"))
    if report.command:
        lines.append(row("command", shlex.join(report.command)))
    if report.server:
        lines.append(row("server", report.server))
    if report.tcp and report.tcp.congestion_control:
        in_use = f"; its connections had {', '.join(report.tcp.in_use)}" if report.tcp.in_use else ""
        lines.append(row("TCP", f"{report.tcp.congestion_control} by default{in_use}"))
    lines.append(row("software", f"netconfig {report.release}, Linux {report.kernel}"))
    lines += mode_rows(report.mode)
    hashes = {f"profile {profile.name}": profile.sha256 for profile in report.profiles} | report.tables
    lines += (row("sha256", f"{digest}  {name}") for name, digest in hashes.items() if digest)
    lines += (row("file", f"{each.sha256}  {each.path}") for each in report.files)
    if report.changes_omitted:
        lines.append(row("change", f"{report.changes_omitted} are left out"))
    lines += (row("change", f"{format_moment(each.time)} {each.action} {each.settings}") for each in report.changes)
    return lines
