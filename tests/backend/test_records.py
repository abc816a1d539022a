"""What is kept of links: their final reports, the audit log, and the hook's events."""

import os

import pytest

from netconfig import LinkNotFoundError, NotPermittedError
from netconfigd.store import reports as report_store
from netconfigd.store import store
from tests.backend.builders import ALICE, BOB, JITTER, ROOT, START_MS


def test_a_report_has_what_a_paper_needs(backend, alice):
    alice.configure("client", 80, "profile 3g")
    backend.now_ms += 2000
    options = alice.configure("client", 80, f"IN {JITTER} t.dist seed 7").links[0].pipes["in"].options
    live = alice.link_report("client", 80)
    (kept,) = alice.delete("client", 80).reports
    final = alice.report(kept)

    assert (live.id, live.end, final.id, final.end) == (None, None, kept, "deleted")
    assert (final.kernel, final.link.pipes["in"].options, final.link.pipes["in"].seed) == (os.uname()[2], options, 7)
    assert [(profile.name, len(profile.sha256)) for profile in final.profiles] == [("3g", 64)]
    ((name, digest),) = final.tables.items()
    assert (name in options, name) == (True, f"table:{digest[:32]}")
    assert [(change.time - START_MS // 1000, change.action) for change in final.changes] == [
        (0, "created"),
        (2, "changed"),
    ]
    assert alice.link_report("client", 80) == final


def test_reports_are_their_slivers_alone(alice, bob):
    alice.configure("client", 80, "IN delay 1")
    (kept,) = alice.delete_all().reports
    assert bob.reports() == []
    for fetch in (lambda: bob.report(kept), lambda: bob.link_report("client", 80), lambda: bob.run_report(1)):
        with pytest.raises(LinkNotFoundError):
            fetch()


def test_a_long_history_keeps_its_start_and_its_end_and_counts_the_rest(alice, monkeypatch):
    monkeypatch.setattr(store, "CHANGES_KEPT", 3)
    for delay in range(1, 8):
        alice.configure("client", 80, f"IN delay {delay}")
    report = alice.link_report("client", 80)
    assert ([change.settings.split()[2] for change in report.changes], report.changes_omitted) == (
        ["1ms", "6ms", "7ms"],
        4,
    )


@pytest.mark.parametrize(("policy", "most_bytes", "kept"), [("limits.reports = 2", 10**6, ["4", "3"]), ("", 1, ["4"])])
def test_a_slivers_oldest_reports_make_room(backend, alice, bob, monkeypatch, policy, most_bytes, kept):
    backend.set_policy(policy)
    monkeypatch.setattr(report_store, "MAX_BYTES_PER_SLIVER", most_bytes)
    for client, port in ((bob, 1), (alice, 2), (alice, 3), (alice, 4)):
        client.configure("client", port, "IN delay 1")
        client.delete_all()
    assert ([report.selector for report in alice.reports()], len(bob.reports())) == (kept, 1)


def test_leaving_a_direction_out_does_not_clear_the_verdict(backend, alice, engine, monkeypatch):
    alice.configure("client", 80, "IN delay 1 OUT delay 1")
    monkeypatch.setattr(engine, "counters", lambda numbers: {n: {"overload_drops": 3} for n in numbers if n == 10001})
    assert alice.configure("client", 80, "IN delay 1").links[0].fidelity == "degraded"
    assert "dropped 3 packets" in alice.links()[0].fidelity_reasons[0]
    alice.reset("client", 80)
    assert alice.links()[0].fidelity == "ok"


def test_every_event_reaches_the_log_and_the_hook_and_no_dry_run_or_refusal_does(backend, alice, admin):
    alice.configure("client", 80, "IN delay 1", dry_run=True)
    for port in (80, 80, 81, 82):
        alice.configure("client", port, "IN delay 1 seed 1", lifetime=5)
    alice.delete("client", 81)
    admin.remove(ALICE.uid, "client", 82)
    backend.now_ms += 5000
    backend.service.expire()

    actions = ["created", "changed", "created", "created", "deleted", "removed", "expired"]
    assert [entry.action for entry in admin.audit().entries] == actions[::-1]
    assert [event["action"] for event in backend.events] == actions
    assert [event["event"] for event in backend.events[:2] + backend.events[4:]] == [
        "create",
        "change",
        "delete",
        "delete",
        "expire",
    ]
    assert [event["caller_uid"] for event in backend.events[4:]] == [ALICE.uid, 0, None]
    assert [report.end for report in alice.reports()] == ["expired", "removed", "deleted"]


@pytest.mark.parametrize(
    ("filters", "ids", "next_page"),
    [
        ({"sliver": BOB.uid}, [2], None),
        ({"search": "DELAY 2MS"}, [2], None),
        ({"search": "%' OR 1 --"}, [], None),
        ({"action": "deleted"}, [3], None),
        ({"since": START_MS // 1000 + 1}, [3], None),
        ({"limit": 2}, [3, 2], 2),
        ({"limit": 2, "before": 2}, [1], None),
    ],
)
def test_the_audit_log_is_searched_and_paged(backend, alice, bob, admin, filters, ids, next_page):
    alice.configure("client", 80, "IN delay 1")
    bob.configure("client", 80, "IN delay 2")
    backend.now_ms += 1000
    alice.delete_all()
    page = admin.audit(**filters)
    assert ([entry.id for entry in page.entries], page.next) == (ids, next_page)


def test_a_search_finds_a_sliver_by_the_name_that_is_shown(backend, alice, bob, admin):
    backend.set_policy(f"slivers.pl_slice.uid = {ALICE.uid}")
    for user in (alice, bob):
        user.configure("client", 80, "IN delay 1")
    backend.ask(ROOT, "config", sliver="root", type="client", selector="9")
    for search, name in (("PL_sl", "pl_slice"), ("root", "root")):
        assert [entry.sliver for entry in admin.audit(search=search).entries] == [name]
        assert [link["sliver"] for link in backend.ask(ROOT, "link_list", search=search)["links"]] == [name]


def test_a_suspended_sliver_may_only_look_and_delete(backend, alice, bob, admin):
    for port in (80, 81):
        alice.configure("client", port, "IN delay 1")
    document = alice.export()
    assert [admin.suspend(ALICE.uid, "floods").action for _ in range(2)] == ["suspended", "unchanged"]
    alice.delete("client", 81)
    for attempt in (
        lambda: alice.configure("client", 80, "IN delay 2"),
        lambda: alice.refresh("client", 80),
        lambda: alice.reset("client", 80),
        lambda: alice.add_profile("mine", "p.toml"),
        lambda: alice.apply(document),
    ):
        with pytest.raises(NotPermittedError, match=r"is suspended \(floods\)"):
            attempt()
    assert bob.configure("client", 80, "IN delay 1").links[0].fidelity == "ok"

    backend.now_ms += 3000
    admin.resume(ALICE.uid)
    assert alice.links()[0].fidelity_reasons == ["1 gap in emulation, up to 3 s in all, while the sliver was suspended"]
    assert bob.links()[0].gaps == []


def test_the_digest_counts_as_degraded_just_what_show_does(backend, alice, bob, admin, store, engine, monkeypatch):
    monkeypatch.setattr(engine, "counters", store.counters)
    counted = [
        {},
        {"delivered": 100, "late": 1},
        {"late": 9, "episodes": [{"cause": "late", "start_ms": 1, "end_ms": 2, "packets": 9, "worst_us": 2000}]},
        {"overload_drops": 1},
        {"unemulated": 1},
    ]
    bob.configure("client", 80, "IN")
    for port, counters in enumerate(counted):
        alice.configure("client", port + 1, "IN")
        store.save_counters({20_000 + 2 * port: counters})
    admin.suspend(BOB.uid)
    admin.resume(BOB.uid)
    digest = backend.ask(ROOT, "link_digest", limit=4)
    assert (digest["total"], digest["degraded"], {link["fidelity"] for link in digest["links"]}) == (6, 4, {"degraded"})
    assert (alice.link_digest().degraded, [link.fidelity for link in alice.links()].count("degraded")) == (3, 3)
    monkeypatch.setattr(type(engine), "connected", False)
    assert (alice.link_digest().degraded, [link.fidelity for link in alice.links()].count("degraded")) == (5, 5)
