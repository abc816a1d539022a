"""Whose a request is, and who may make it, while accounts come from a directory that the test controls."""

import asyncio
import json
import os
import pwd

import pytest

from netconfigd.access import accounts as accounts_module
from netconfigd.access.accounts import Accounts, ask_name_service
from netconfigd.access.identity import channel_limits
from netconfigd.model import Account, Caller
from tests.backend.builders import ALICE, BOB, Backend

POLICY = """
allowed_system_users = [33, "daemon"]
[slivers.box]
cgroup = "/machines/box"
[slivers.inner]
cgroup = "/machines/box/inner"
interface = "veth1"
[slivers.slice]
uid = 500
"""
BY_GROUP = "limits.allowed = false\n[groups.staff]\nallowed = true\nlinks = 7\n"
GRANT = {"op": "config", "type": "client", "selector": "80", "dry_run": True}


class Directory:
    def __init__(self):
        self.entries = [Account("daemon", 2, ()), Account("alice", ALICE.uid, ("100", "staff"))]
        self.state = "up"
        self.asked = []

    async def look_up(self, user):
        self.asked.append(user)
        if self.state == "stuck":
            await asyncio.Event().wait()
        if self.state == "failing":
            raise OSError("no answer")
        return next((each for each in self.entries if user in (each.name, str(each.uid))), None)


@pytest.fixture
def directory():
    return Directory()


@pytest.fixture
def backend(store, engine, tmp_path, directory):
    made = Backend(store, tmp_path, engine, Accounts(look_up=directory.look_up))
    made.set_policy(POLICY)
    return made


def caller(uid, cgroup="/user", channel=None):
    return Caller(uid, 1, channel, cgroup)


@pytest.mark.parametrize(
    ("who", "named", "sliver"),
    [
        (caller(1000), None, "1000"),
        (caller(4_000_000_000), None, "4000000000"),
        (caller(33), None, "33"),
        (caller(2), None, "2"),
        (caller(500), None, "slice"),
        (caller(0), "01000", "1000"),
        (caller(0), "root", "root"),
        (caller(0), "0", "root"),
        (caller(0), "box", "box"),
        (caller(0), "alice", "40001"),
        (caller(0, "/machines/box"), None, "box"),
        (caller(5, "/machines/box/a/b"), None, "box"),
        (caller(0, "/machines/box/inner/a"), None, "inner"),
        (caller(1000, "/machines/boxer"), None, "1000"),
        (caller(0, channel="slice"), None, "slice"),
        (caller(1000, "/machines/box", channel="alice"), None, "40001"),
    ],
)
def test_whose_links_a_request_is_about(backend, who, named, sliver):
    assert backend.ask(who, **GRANT, sliver=named)["ok"]
    assert backend.ask(who, "usage", sliver=named)["sliver"]["name"] == sliver


@pytest.mark.parametrize(
    ("who", "fields", "message"),
    [
        (caller(1000), {"op": "show_links", "sliver": "1001"}, "only root may use --sliver"),
        (caller(1000), GRANT | {"sliver": "root"}, "only root may use --sliver"),
        (caller(1000), {"op": "admin_slivers"}, "only root, on the node itself"),
        (caller(999), {"op": "show_links"}, "allowed_system_users"),
        (caller(65534), GRANT, "allowed_system_users"),
        (caller(0), GRANT | {"sliver": "999"}, "allowed_system_users"),
        (caller(0), GRANT, "--sliver root"),
        (caller(0), {"op": "apply", "document": {}}, "--sliver root"),
        (caller(0), {"op": "admin_remove"}, "needs the field sliver"),
        (caller(0), {"op": "run_start", "sliver": "1000"}, "whoever starts it"),
        (caller(0), {"op": "show_links", "sliver": "nosuchuser"}, "unknown sliver 'nosuchuser'"),
        (caller(0), GRANT | {"sliver": "4294967295"}, "unknown sliver"),
        (caller(0, "/machines/box"), {"op": "admin_slivers"}, "only root, on the node itself"),
        (caller(0, "/machines/box"), {"op": "show_links", "sliver": "1000"}, "only root may use --sliver"),
        (caller(0, "/machines/box/inner"), {"op": "run_start"}, "known by its interface"),
        (caller(0, cgroup=None), {"op": "admin_slivers"}, "has ended"),
        (caller(0, channel="root"), {"op": "show_links"}, "root has no sliver's channel"),
        (caller(0, channel="0"), GRANT, "root has no sliver's channel"),
        (caller(0, channel="stranger"), {"op": "show_links"}, "unknown sliver"),
    ],
)
def test_who_is_refused(backend, who, fields, message):
    assert message in backend.ask(who, **fields)["error"]["message"]
    assert not channel_limits(who, backend.policy).administrator or who == caller(0)


def test_the_default_policy_looks_nobody_up(backend, directory):
    backend.set_policy("[slivers.40001]\nlinks = 5")
    assert backend.ask(ALICE, **GRANT)["ok"]
    assert directory.asked == []


def test_a_group_lets_its_members_in_and_the_others_can_still_look_and_delete(backend):
    backend.set_policy(BY_GROUP)
    assert backend.ask(ALICE, **GRANT)["ok"]
    assert "does not let sliver 40002 have links" in backend.ask(BOB, **GRANT)["error"]["message"]
    assert [backend.ask(BOB, op)["ok"] for op in ("show_links", "delete_all", "usage")] == [True] * 3


@pytest.mark.parametrize(
    ("tables", "links"),
    [
        ("", 7),
        ("[groups.100]\nlinks = 8", 8),
        ("[groups.other]\nlinks = 8", 7),
        ("[slivers.alice]\nlinks = 9\n[groups.100]\nlinks = 8", 9),
        ("[slivers.40001]\nlinks = 10\n[slivers.alice]\nlinks = 9", 10),
        ("[slivers.alice]\ninterface = 'veth0'\nlinks = 9", 7),
    ],
)
def test_a_later_group_overrides_an_earlier_one_and_the_sliver_both(backend, tables, links):
    backend.set_policy(BY_GROUP + tables)
    assert backend.ask(ALICE, "usage")["sliver"]["limits"]["links"] == links


@pytest.mark.parametrize("outage", ["stuck", "failing", "empty", "no groups"])
def test_an_outage_takes_nothing_from_those_who_are_known(backend, directory, outage):
    backend.set_policy(BY_GROUP)
    backend.ask(ALICE, **GRANT | {"dry_run": False})
    directory.state, directory.entries = outage, [Account("alice", ALICE.uid, ("100",))] * (outage == "no groups")
    backend.policy.accounts.mistrust()
    assert [backend.ask(ALICE, **GRANT)["action"] for _ in range(2)] == ["changed"] * 2
    assert len(directory.asked) == 2


def test_accounts_are_remembered_through_a_restart(backend, store):
    backend.set_policy(BY_GROUP)
    backend.ask(ALICE, **GRANT | {"dry_run": False})
    assert Accounts(store.accounts()).find("40001").groups == ("100", "staff")


def test_a_stuck_lookup_holds_up_only_its_own_caller_and_not_for_long(backend, directory, monkeypatch):
    async def ask(who):
        return json.loads(await backend.handler.answer(who, json.dumps({"version": 1, **GRANT}).encode()))

    async def scenario():
        await ask(ALICE)
        directory.state = "stuck"
        waiting = asyncio.create_task(ask(BOB))
        await asyncio.sleep(0)
        assert ((await ask(ALICE))["ok"], waiting.done()) == (True, False)
        assert (await waiting)["error"]["code"] == "account_unavailable"

    monkeypatch.setattr(accounts_module, "FIRST_WAIT_SECONDS", 0.2)
    backend.set_policy(BY_GROUP)
    asyncio.run(scenario())


def test_the_real_name_service_answers_by_name_and_by_uid():
    root = pwd.getpwuid(0)
    found = [asyncio.run(ask_name_service(user)) for user in ("0", root.pw_name, f"nobody-{os.getpid()}")]
    assert (found[0] == found[1], found[0].uid, str(root.pw_gid) in found[0].groups, found[2]) == (True, 0, True, None)
