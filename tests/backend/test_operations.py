"""Walks the table of operations, and tries each as every kind of caller."""

import json

import pytest

from netconfig import UnavailableError
from netconfig.shared.operations import OPERATIONS
from netconfig.shared.protocol import unanswered
from netconfig.shared.records import Reload
from netconfigd.model import NEVER_MS, Caller
from netconfigd.store.topologies import Topology
from tests.backend.builders import ALICE, BOB, ROOT

SHUT_OUT = Caller(uid=40003, pid=13)
DASHBOARD = Caller(uid=990, pid=14)

# These are written out by hand, so that a change of access in the table must be made here too.
READING = """health show_links show_rules show_pipes export profile_list profile_show profile_fetch table_fetch
    trace_fetch run_traffic report_list report_fetch topology_list topology_show topology_keeper topology_plan
    topology_path doctor usage node link_list link_digest link_fetch link_settings link_series
    server_run_show history whoami token_list"""
GIVING_UP = "reset delete delete_all profile_delete run_finish server_run_finish topology_down token_revoke"
GRANTING = "config refresh apply profile_add trace_upload topology_change topology_refresh"
GRANTING_ON_NODE = "run_start server_run_start topology_up"
ON_NODE = "capture topology_capture topology_attach login"
ADMIN_READING = "admin_ruleset admin_slivers admin_audit admin_entries"
ADMIN_CHANGING = """admin_remove admin_suspend admin_resume admin_entry_set admin_entry_delete admin_entries_zero
    admin_entries_enable admin_entries_disable"""
ADMIN_ON_NODE = "admin_backup admin_restore admin_forget admin_reload"
# Without a token, these are let in and find none to act on.
OF_A_TOKEN = "login_redeem logout"

WITHOUT_GRANTS = (READING, GIVING_UP, ON_NODE, OF_A_TOKEN)
ALLOWED = {
    "user": (*WITHOUT_GRANTS, GRANTING, GRANTING_ON_NODE),
    "shut out": WITHOUT_GRANTS,
    "system account": ("health",),
    "token": (READING, GIVING_UP, GRANTING, "logout"),
    "read-only token": (READING, "logout"),
    "administrator's token": (READING, GIVING_UP, GRANTING, "logout", ADMIN_READING, ADMIN_CHANGING),
    "administrator's read-only token": (READING, "logout", ADMIN_READING),
    "login code": ("health login_redeem",),
    "root": (*WITHOUT_GRANTS, GRANTING, ADMIN_READING, ADMIN_CHANGING, ADMIN_ON_NODE),
}
SAMPLES = {
    "type": "client",
    "selector": "80",
    "name": "a",
    "document": {
        "format": "netconfig-export",
        "version": 1,
        "links": [{"type": "client", "selector": "81", "pipes": {}}],
    },
    "size": 1,
    "run": 1,
    "keeper": "",
    "server": "true",
    "match": "ip from any to any",
}
FOR_SUSPENDED = {
    "profile_add": {"profile_files": {"p.toml": 'in = "delay 1ms"'}},
    "trace_upload": {"name": "0" * 64},
    "topology_up": {"document": {}, "dry_run": True},
    "server_run_start": {"dry_run": True},
    "topology_change": {"document": {}},
}


def request_for(op):
    return {name: SAMPLES[name] for name in OPERATIONS[op].required_fields()}


def carrying(backend, maker, **fields):
    secret = backend.ask(maker, "login", **fields)["token"]
    return backend.core.tokens.authenticate(DASHBOARD, f"token {secret} {{}}".encode())[0]


@pytest.fixture
def callers(backend):
    backend.set_policy(f"[slivers.{SHUT_OUT.uid}]\nallowed = false")
    return {
        "user": lambda: ALICE,
        "shut out": lambda: SHUT_OUT,
        "system account": lambda: DASHBOARD,
        "token": lambda: carrying(backend, ALICE, api=True),
        "read-only token": lambda: carrying(backend, ALICE, api=True, read_only=True),
        "administrator's token": lambda: carrying(backend, ROOT, api=True),
        "administrator's read-only token": lambda: carrying(backend, ROOT, api=True, read_only=True),
        "login code": lambda: carrying(backend, ALICE),
        "root": lambda: ROOT,
    }


@pytest.mark.parametrize("who", ALLOWED)
def test_each_caller_reaches_exactly_the_operations_of_its_classes(backend, callers, who):
    reached = set()

    def note(op):
        async def serve(context, request):
            reached.add(op)
            return Reload(path=None, dry_run=False, notes=[])

        return serve

    caller = callers[who]()
    backend.handler._methods = {op: note(op) for op in OPERATIONS}
    named = {"sliver": str(BOB.uid)} if who == "root" or who.startswith("admin") else {}
    for op in OPERATIONS:
        reply = backend.ask(caller, op, **request_for(op), **named)
        assert reply["ok"] or reply["error"]["code"] in ("not_permitted", "bad_token", "bad_request"), (op, reply)
    assert reached == {op for names in ALLOWED[who] for op in names.split()}


def test_the_classes_above_cover_the_table():
    assert {op for classes in ALLOWED.values() for names in classes for op in names.split()} == OPERATIONS.keys()


@pytest.mark.parametrize("op", OPERATIONS)
def test_a_suspended_user_is_refused_what_grants_and_nothing_else(backend, store, op):
    async def accept(*_, **__):
        return {"survey": {"counters": {}}, "loads": [], "topologies": [], "path": None, "results": [], "pipes": {}}

    backend.ask(ALICE, "config", type="client", selector="80")
    outline = dict.fromkeys(("hosts", "routers", "edges", "pipes"), 0) | {"machines": []}
    with store.transaction():
        store.topologies.save(Topology(0, 1, SAMPLES["name"], "", 0, "", outline, 0, 0, 0, NEVER_MS, 0))
    backend.handler.topologies.engine.call = accept
    backend.ask(ROOT, "admin_suspend", sliver=str(ALICE.uid))
    error = backend.ask(ALICE, op, **request_for(op) | FOR_SUSPENDED.get(op, {})).get(
        "error", {"code": "", "message": ""}
    )
    assert error["code"] != "internal_error"
    assert ("is suspended" in error["message"]) == (op in f"{GRANTING} {GRANTING_ON_NODE} reset".split()), error


@pytest.mark.parametrize("op", [op for op, kind in OPERATIONS.items() if kind.access.effect == "reads"])
def test_an_operation_that_only_reads_leaves_the_database_as_it_was(backend, database, op):
    backend.ask(ALICE, "config", type="client", selector="80")
    before = list(database.iterdump())
    reply = backend.ask(ROOT, op, **request_for(op), sliver=str(ALICE.uid))
    assert list(database.iterdump()) == before
    if reply.pop("ok"):
        del reply["version"]
        assert OPERATIONS[op].reply_type.from_dict(reply).to_dict() == json.loads(json.dumps(reply))


@pytest.mark.parametrize("at_check", [True, False])
def test_a_change_that_the_engine_refuses_is_made_wholly_or_not_at_all(backend, engine, at_check):
    engine.refusals = [at_check]
    reply = backend.ask(ALICE, "config", type="client", selector="80", words=["IN", "delay", "7ms", "seed", "1"])
    if at_check:
        assert (reply["error"]["code"], backend.links(ALICE), engine.configured) == ("engine_refused", [], [])
    else:
        # It was durable by then, so the engine is given the whole ruleset anew.
        assert (len(backend.links(ALICE)), engine.configured) == (1, ["delay 7ms seed 1"])


def test_only_a_request_that_can_change_something_leaves_doubt_when_it_gets_no_reply(alice, monkeypatch):
    def stay_silent(*_):
        raise unanswered("netconfigd stopped before it answered")

    monkeypatch.setattr("netconfig.api.backend.exchange", stay_silent)
    for harmless in (alice.links, lambda: alice.delete_all(dry_run=True)):
        with pytest.raises(UnavailableError, match="nothing was changed"):
            harmless()
    with pytest.raises(UnavailableError, match="wholly or not at all"):
        alice.delete_all()
