"""Whole requests, on a real database and an injected clock, while no engine runs."""

import pytest

from tests.backend.builders import ALICE, BOB, ROOT, START_MS, Backend, link, save, sliver

WEB = {"type": "client", "selector": "443,80"}


@pytest.fixture
def backend(store, tmp_path):
    save(store, sliver(), link("client 80,443", {"in": 10000}, expires_ms=START_MS + 5000))
    return Backend(store, tmp_path)


def audit(database):
    return [tuple(row) for row in database.execute("SELECT caller_uid, sliver_identity, action, link FROM audit")]


def test_show_gives_the_last_checkpoint_and_says_that_the_engine_is_down(backend, store):
    store.save_counters({10000: {"packets": 7}})
    (shown,) = backend.links(ALICE)
    assert (shown["pipes"]["in"]["packets"], shown["fidelity"]) == (7, "degraded")
    assert shown["gaps"] == [{"start": START_MS // 1000, "end": None}]


def test_a_link_is_its_owners_alone(backend):
    assert backend.links(BOB) == backend.links(ROOT) == []
    assert backend.ask(BOB, "show_pipes")["pipes"] == backend.ask(BOB, "show_rules")["rules"] == []
    for op in ("delete", "refresh", "reset"):
        assert backend.ask(BOB, op, **WEB)["error"]["code"] == "link_not_found"
    assert backend.ask(BOB, "delete_all")["links"] == []
    assert len(backend.links(ALICE)) == 1


def test_a_link_expires_on_time_and_the_log_says_so(backend, database):
    backend.now_ms += 4999
    assert (backend.service.expire(), len(backend.links(ALICE))) == (1, 1)
    backend.now_ms += 1
    assert (backend.service.expire(), backend.links(ALICE)) == (None, [])
    assert audit(database) == [(None, "40001", "expired", "client 80,443")]


@pytest.mark.parametrize(("lifetime", "seconds"), [("1h", 3600), (None, 86_400)])
def test_refresh_counts_from_now(backend, lifetime, seconds):
    backend.now_ms += 3000
    backend.ask(ALICE, "refresh", **WEB, lifetime=lifetime)
    assert backend.links(ALICE)[0]["expires"] == START_MS // 1000 + 3 + seconds


def test_the_log_names_both_the_caller_and_the_sliver(backend, database):
    assert backend.ask(ROOT, "delete", **WEB, sliver="40001")["action"] == "deleted"
    assert audit(database) == [(0, "40001", "deleted", "client 80,443")]


@pytest.mark.parametrize(
    ("op", "fields", "code"),
    [
        ("config", {**WEB, "words": ["IN", "delay", "1"]}, "engine_unavailable"),
        ("config", {"type": "server", "selector": "22"}, "engine_unavailable"),
        ("profile_add", {"name": "a", "profile_files": {"f": 'in = ""'}}, "engine_unavailable"),
        ("reset", {**WEB, "lifetime": "1h"}, "engine_unavailable"),
        ("refresh", {**WEB, "lifetime": "90"}, "bad_lifetime"),
        ("delete", {**WEB, "type": "peer"}, "bad_link"),
        ("delete", {**WEB, "dry_run": True}, None),
        ("delete_all", {"dry_run": True}, None),
        ("refresh", {**WEB, "dry_run": True}, None),
    ],
)
def test_refusals_and_dry_runs_change_nothing(backend, database, op, fields, code):
    before = list(database.iterdump())
    assert backend.ask(ALICE, op, **fields).get("error", {}).get("code") == code
    assert list(database.iterdump()) == before


def test_a_database_that_cannot_be_written_is_reported(backend, database):
    database.execute("PRAGMA query_only = ON")
    assert backend.ask(ALICE, "delete", **WEB)["error"]["code"] == "storage_failed"
    assert len(backend.links(ALICE)) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"config client 80 IN delay 1", "one line of JSON"),
        (b"\xff\xfe", "one line of JSON"),
        (b"[" + b"0," * 1_200_000 + b"0]", "limit of 1100000 values"),
        (b"[" * 100_000, "one line of JSON"),
        (b'{"version": 2, "op": "show_links"}', "speaks version 1"),
        (b'{"version": 1, "op": ["show_links"]}', "op must be one of"),
        (b'{"version": 1, "op": "show_links", "uid": 0}', "takes no field 'uid'"),
        (b'{"version": 1, "op": "delete", "type": "client", "selector": 80}', "must be text"),
        (b'{"version": 1, "op": "delete", "selector": "80\\nflush"}', "control character"),
        (b'{"version": 1, "op": "delete_all", "dry_run": "no"}', "true or false"),
        (b'{"version": 1, "op": "config", "words": ["\\ud800"]}', "not UTF-8"),
        (b'{"version": 1, "op": "config", "words": "IN"}', "list of at most 200 words"),
        (b'{"version": 1, "op": "config", "words": ["' + b"x" * 5000 + b'"]}', "limit of 4096"),
        (b'{"version": 1, "op": "config", "profile_files": {"a": 1}}', "map names to texts"),
        (b'{"version": 1, "op": "config", "files": {"a": "\\ud800"}}', "must be UTF-8 text"),
        (b'{"version": 1, "op": "config", "files": {"a": "' + b"1" * (2**20 + 1) + b'"}}', "at most 1048576 bytes"),
        (b'{"version": 1, "op": "run_finish", "run": true}', "whole number"),
        (b'{"version": 1, "op": "run_finish"}', "needs the field run"),
        (b'{"version": 1, "op": "report_fetch", "id": 99999999999999999999}', "whole number"),
        (b'{"version": 1, "op": "apply", "document": []}', "must be an object"),
        (b'{"version": 1, "op": "profile_add", "name": "a"}', "needs one profile"),
        (b'{"version": 1, "op": "profile_add", "name": "a", "profile_files": {"a": {"in": [1]}}}', "plain text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_requests_are_refused(backend, line, message):
    reply = backend.answer(ALICE, line)
    assert reply["ok"] is False
    assert message in reply["error"]["message"]


def test_a_requests_work_does_not_grow_with_other_slivers_links(backend, store, database):
    def database_steps():
        steps = []
        database.set_progress_handler(lambda: steps.append(1), 1)
        store.free_sliver_id()
        backend.service.expire()
        assert backend.ask(ALICE, "refresh", **WEB)["ok"]
        assert backend.ask(ALICE, "delete", **WEB)["ok"]
        save(store, sliver(), link("client 80,443", {"in": 10000}))
        database.set_progress_handler(None, 1)
        return len(steps)

    alone = database_steps()
    with store.transaction():
        for number in range(2, 1000):
            other = sliver(number, uid=50_000 + number)
            store.save_sliver(other)
            store.save_link(other, link("client 80", {"in": number * 10_000}))
    assert database_steps() < alone * 1.2
