"""Tokens, on an injected clock."""

import hashlib

import pytest

from netconfig.shared.operations import OPERATIONS
from netconfigd.errors import RequestError
from netconfigd.model import Caller
from tests.backend.builders import ALICE, BOB, ROOT, Backend

WEB = Caller(uid=990, pid=13)


def carrying(backend, made):
    return backend.core.tokens.authenticate(WEB, b"token %s {}" % made["token"].encode())[0]


def test_a_login_link_buys_one_session_and_nothing_else(backend):
    code = carrying(backend, backend.ask(ALICE, "login"))
    assert backend.ask(code, "show_links")["error"]["code"] == "bad_token"
    session = carrying(backend, backend.ask(code, "login_redeem"))
    assert backend.ask(session, "usage")["sliver"]["name"] == "40001"
    for caller in (code, session, ALICE):
        assert backend.ask(caller, "login_redeem")["error"]["code"] == "bad_token"


@pytest.mark.parametrize(
    ("fields", "seconds"), [({}, 300), ({"api": True}, 365 * 86_400), ({"api": True, "lifetime": "1h"}, 3600)]
)
def test_a_token_expires_on_time(backend, fields, seconds):
    made = backend.ask(ALICE, "login", **fields)
    backend.now_ms += 1000 * seconds - 1
    carrying(backend, made)
    backend.now_ms += 1
    with pytest.raises(RequestError, match="expired"):
        carrying(backend, made)
    assert backend.ask(ALICE, "token_list")["tokens"] == []


def test_only_a_hash_is_stored_and_it_lasts_through_a_restart(backend, database, store, tmp_path):
    made = backend.ask(ALICE, "login", api=True)
    assert made["token"][3:] not in "".join(database.iterdump())
    assert carrying(Backend(store, tmp_path), made).token.id == made["id"]


def test_a_token_is_revoked_by_its_owner_or_root_alone(backend):
    first, second = (backend.ask(ALICE, "login", api=True) for _ in range(2))
    waiting = carrying(backend, first)
    assert backend.ask(BOB, "token_revoke", id=first["id"])["error"]["code"] == "token_not_found"
    backend.ask(ALICE, "token_revoke", id=first["id"])
    assert backend.ask(waiting, "show_links")["error"]["code"] == "bad_token"
    assert [each["id"] for each in backend.ask(ROOT, "token_revoke", sliver="40001")["revoked"]] == [second["id"]]


def test_old_login_links_make_room_but_api_tokens_do_not(backend):
    for api in (False, True):
        replies = [backend.ask(ALICE, "login", api=api) for _ in range(21)]
        assert replies[-1]["ok"] != api
    assert len(backend.ask(ALICE, "token_list")["tokens"]) == 40


@pytest.mark.parametrize("owner", [ALICE, ROOT])
def test_no_op_changes_anything_by_a_read_only_token(backend, alice, database, owner):
    alice.configure("client", 80, "IN delay 1")
    alice.add_profile("mine", "p.toml")
    caller = carrying(backend, backend.ask(owner, "login", api=True, read_only=True))
    values = {"type": "client", "selector": "80", "words": ["IN"], "name": "mine", "id": 1, "run": 1}
    values |= {"document": {}, "size": 1, "keeper": "", "server": "true"}
    harmless = ("not_permitted", "link_not_found", "topology_not_found", "bad_token", "bad_trace")
    before = list(database.iterdump())
    for op, kind in OPERATIONS.items():
        if op not in ("logout", "doctor", "node"):
            reply = backend.ask(
                caller, op, **{name: values.get(name) for name in kind.field_types()} | {"sliver": "40001"}
            )
            assert reply["ok"] or reply["error"]["code"] in harmless, op
    assert list(database.iterdump()) == before


@pytest.mark.parametrize("op", ["login", "run_start", "admin_backup", "admin_restore", "admin_forget", "admin_reload"])
def test_what_not_even_an_administrators_token_may_do(backend, op):
    caller = carrying(backend, backend.ask(ROOT, "login", api=True))
    assert "no token allows" in backend.ask(caller, op)["error"]["message"]


@pytest.mark.parametrize(("sliver", "is_administrator"), [(None, True), ("root", False), ("40001", False)])
def test_root_gets_an_administrators_unless_it_names_a_sliver(backend, sliver, is_administrator):
    other = backend.ask(ROOT, "login", api=True)
    caller = carrying(backend, backend.ask(ROOT, "login", api=True, sliver=sliver))
    assert backend.ask(caller, "token_revoke", id=other["id"])["ok"] == is_administrator
    assert backend.ask(caller, "admin_audit")["ok"] == is_administrator


def test_a_token_that_the_policy_names_may_look_at_everything_for_as_long_as_it_does(backend):
    backend.set_policy(f"monitor_tokens = ['{hashlib.sha256(b'secret').hexdigest()}']")
    caller = carrying(backend, {"token": "secret"})
    assert [backend.ask(caller, op, sliver="40001")["ok"] for op in ("admin_audit", "admin_suspend")] == [True, False]
    backend.set_policy("")
    assert backend.ask(caller, "admin_audit")["error"]["code"] == "bad_token"


def test_on_hold_nothing_changes_but_the_upgrades_own_trial(backend, alice, database, tmp_path):
    alice.configure("client", 80, "IN delay 1")
    values = {"type": "client", "selector": "80", "words": ["IN"], "run": 1}
    (tmp_path / "hold").touch()
    before = list(database.iterdump())
    for op, kind in OPERATIONS.items():
        if op not in ("doctor", "node", "admin_reload", "admin_backup"):
            backend.ask(ROOT, op, **{name: values.get(name) for name in kind.field_types()} | {"sliver": "40001"})
    assert list(database.iterdump()) == before
    assert (backend.ask(ALICE, "delete_all")["error"]["code"], len(alice.links())) == ("on_hold", 1)
    for selector, is_taken in (("9", False), ("udp/9@127.0.0.1", True)):
        assert backend.ask(ROOT, "config", sliver="root", type="client", selector=selector)["ok"] == is_taken
