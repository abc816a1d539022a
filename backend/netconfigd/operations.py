"""Carries out a request that takes one job of the worker's, once it is known whose it is."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from netconfig.errors import InvalidInputError, quote
from netconfig.resolve.grammar import split_link
from netconfig.resolve.model import PipeSettings
from netconfig.resolve.pipes import SEED_BITS, SettledLink, settle_pipes
from netconfig.resolve.summary import figures
from netconfigd.audit_store import AuditFilter
from netconfigd.core import Core
from netconfigd.engine import Stock
from netconfigd.errors import RequestError
from netconfigd.lifetime import parse_lifetime
from netconfigd.limits import check_lifetime, quota_notes
from netconfigd.model import Context, Json, LinkKey, Owner
from netconfigd.paging import read_page
from netconfigd.policy import Policy
from netconfigd.protocol import Request, link_key
from netconfigd.run_service import RunOrder
from netconfigd.selector import parse_selector

# By how much a client's reckoning of the time left may lag ours.
_REQUEST_SECONDS = 15


def carry_out(core: Core, context: Context, request: Request) -> Json:
    owner = context.owner
    whose = None if context.is_whole_node else owner
    match request.op:
        case "config" | "run_start":
            with closing(Stock(core.engine)) as stock:
                return _set_link(core, replace(context, stock=stock), request)
        case "refresh":
            return core.links.refresh(context, _key(request), lifetime_of(request, owner, core.policy))
        case "reset":
            lifetime = None if request.lifetime is None else lifetime_of(request, owner, core.policy)
            return core.links.reset(context, _key(request), lifetime)
        case "delete":
            return core.links.delete(context, _key(request))
        case "delete_all":
            return core.links.delete_where(context, lambda link: not link.run)
        case "show_links":
            return core.links.show_links(owner)
        case "show_rules":
            return {"rules": core.links.show_rules(owner)}
        case "show_pipes":
            return {"pipes": core.links.show_pipes(owner)}
        case "profile_list":
            return {"profiles": core.profiles.summaries(owner)}
        case "profile_show":
            return {"profile": core.profiles.show(owner, request.name, request.profile_files, request.files)}
        case "profile_add":
            return core.profiles.add(context, request.name, request.profile_files, request.files)
        case "profile_delete":
            return core.profiles.delete(context, request.name)
        case "profile_fetch":
            return core.profiles.fetch(owner, request.name)
        case "table_fetch":
            return {"text": core.profiles.find_table(owner, request.name)}
        case "capture":
            which = _key(request) if request.run is None else request.run
            return core.captures.fetch(owner, which, request.id, request.limit, stop=request.stop)
        case "run_traffic":
            return core.runs.traffic(context, request.run)
        case "run_finish":
            if request.run is None:
                raise RequestError("bad_request", "run_finish needs the field run")
            return {"report": core.runs.finish(context, request.run)}
        case "report_list":
            return {"reports": core.reports.summaries(owner)}
        case "report_fetch":
            return {"report": _fetch_report(core, owner, request)}
        case "export":
            return {"document": core.exports.export(owner)}
        case "usage":
            return {"sliver": core.admin.usage([owner])[0]}
        case "node":
            return {"node": core.overview.node(whose)}
        case "link_list":
            return core.overview.links(whose, request.search, read_page(request.offset, request.limit))
        case "link_digest":
            return core.overview.digest(whose, read_page(0, request.limit).limit)
        case "link_fetch":
            return {"link": core.overview.link(owner, request.name)}
        case "link_series":
            return core.overview.series(owner, request.name, request.since)
        case "login" | "login_redeem" | "logout" | "whoami" | "token_list" | "token_revoke":
            return _tokens(core, context, request)
        case "admin_ruleset":
            return core.overview.ruleset(read_page(request.offset, request.limit))
        case "admin_audit" | "history":
            since_ms = None if request.since is None else request.since * 1000
            wanted = AuditFilter(whose, request.search, request.action, since_ms, request.before)
            return core.admin.audit(wanted, request.limit)
        case "admin_remove":
            return _remove(core, context, request)
        case "admin_suspend":
            return core.admin.suspend(context, request.reason)
        case "admin_forget":
            return core.departures.forget(context)
        case "admin_resume":
            return core.admin.suspend(context, None)
        case "admin_entries":
            return core.entries.listing(request.search, read_page(request.offset, request.limit))
        case "admin_entry_set":
            return core.entries.set(context, request.match, request.words, request.replaces)
        case "admin_entry_delete":
            return core.entries.delete(context, request.match)
        case "admin_entries_zero":
            return core.entries.zero(context)
        case "admin_entries_enable" | "admin_entries_disable":
            return core.entries.switch(context, is_on=request.op == "admin_entries_enable")
    raise AssertionError(f"the protocol let the op {request.op} through")


def lifetime_of(request: Request, owner: Owner, policy: Policy) -> int:
    limits = policy.limits(owner)
    if request.lifetime is None:
        return min(policy.config.default_lifetime, limits.max_lifetime)
    check_lifetime(limits, seconds := parse_lifetime(request.lifetime))
    return seconds


def _kept_lifetime(core: Core, owner: Owner, request: Request, key: LinkKey) -> int | None:
    """Under a stricter policy, a change may still ask for what the link has left. It is never extended."""
    if (
        request.lifetime is None
        or (asked := parse_lifetime(request.lifetime)) <= core.policy.limits(owner).max_lifetime
    ):
        return None
    left = core.links.seconds_left(owner, key)
    return min(asked, left) if asked <= left + _REQUEST_SECONDS else None


def _tolerance_ns(core: Core, text: str | None) -> int | None:
    """It is spelt as a delay is, so the engine reads it."""
    if text is None:
        return None
    with suppress(InvalidInputError):
        if nanoseconds := core.engine.read_options(["delay", text], {}).delay_ns:
            return nanoseconds
    raise RequestError(
        "bad_link", f"the tolerance {quote(text)} is not a time above zero and within an hour: write, for example, 5ms"
    )


def _set_link(core: Core, context: Context, request: Request) -> Json:
    owner = context.owner
    if request.op == "run_start":
        selector = parse_selector(request.selector or "any")
        settled = _settle(core, context, request)
        order = RunOrder(request.command, request.guard, _tolerance_ns(core, request.tolerance))
        change = core.runs.start(context, selector, settled, order)
    else:
        key = _key(request)
        lifetime = _kept_lifetime(core, owner, request, key) or lifetime_of(request, owner, core.policy)
        settled = _settle(core, context, request, lambda: core.links.settings_of(owner, key))
        change = core.links.configure(context, key, settled, lifetime, with_replaced_tables=request.with_replaced_files)
    if not settled.pipes:
        change["notes"].append("this link has neither IN nor OUT, so the traffic that it matches is not emulated")
    change["notes"] += quota_notes(core.policy.limits(owner), settled.pipes.values())
    change["notes"] += _trace_notes(settled, change["links"][0])
    if context.dry_run:
        words = {direction: settings.options.split() for direction, settings in settled.pipes.items()}
        change["delivers"] = figures({side: core.engine.read_options(words[side], settled.tables) for side in words})
    return change


def _trace_notes(settled: SettledLink, link: Json) -> Iterator[str]:
    yield from settled.notes
    for direction in settled.pipes:
        side, progress = direction.upper(), link["pipes"][direction]["trace"]
        if progress and link["expires"] and (progress["started"] or 0) >= link["expires"]:
            yield f"the link expires before {side}'s trace starts: give it a longer lifetime with -t"
        if progress and progress["phase"] == "ended":
            yield f"{side}'s trace has ended already: give a new trace-start, or delete the link and set it again"


def _tokens(core: Core, context: Context, request: Request) -> Json:
    tokens, carried = core.tokens, context.caller.token
    match request.op:
        case "login":
            seconds = None if request.lifetime is None else parse_lifetime(request.lifetime)
            rights = {"administrator": context.is_whole_node, "read_only": request.read_only}
            return tokens.create(context, "api" if request.api else "code", request.name, seconds, **rights)
        case "token_list":
            return {"tokens": tokens.listing(context)}
        case "token_revoke":
            return tokens.revoke(context, request.id)
        case "login_redeem":
            return tokens.redeem(context.caller, tokens.check(carried))
        case "logout":
            return tokens.revoke(context, tokens.check(carried).id)
    return tokens.describe(tokens.check(carried))


def _settle(
    core: Core, context: Context, request: Request, earlier: Callable[[], list[PipeSettings]] = list
) -> SettledLink:
    owner = context.owner
    settled = settle_pipes(
        split_link(request.words),
        find_profile=lambda name: core.profiles.find(owner, name, request.profile_files, request.files),
        find_table=lambda name: core.profiles.find_table(owner, name) or request.files.get(name),
        read_options=core.engine.read_options,
        draw_seed=lambda: secrets.randbits(SEED_BITS),
        earlier=earlier,
    )
    # Without tables, a link is built in a moment.
    if settled.tables:
        core.ledger.prepare(context, settled)
    return settled


def _fetch_report(core: Core, owner: Owner, request: Request) -> Json:
    if request.id is not None:
        return core.reports.by_id(owner, request.id)
    return core.reports.by_key(owner, _key(request)) if request.run is None else core.reports.by_run(owner, request.run)


def _remove(core: Core, context: Context, request: Request) -> Json:
    if request.type or request.selector:
        if request.run is not None:
            raise RequestError("bad_request", "name a link or a run, not both")
        return core.links.delete(context, _key(request), "removed")
    change = core.runs.end(context, request.run, by_force=True)
    if request.run is not None and not change["links"]:
        raise RequestError("link_not_found", f"that sliver has no run {request.run}: 'show --sliver' lists its links")
    return change


def _key(request: Request) -> LinkKey:
    return link_key(request.type, request.selector)
