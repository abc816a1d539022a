"""What the backend asks of the engine's entry table, and what it records. tests/live has the real table."""

import pytest

from netconfig import InvalidInputError, NetconfigError, NotPermittedError
from netconfigd.errors import RequestError
from tests.backend.builders import ALICE, ROOT

KNOWN, OTHER, NEW = (f"udp from any to any {port}" for port in (1, 2, 3))


@pytest.fixture
def batches(engine, monkeypatch):
    """Those that an engine with the entries KNOWN and OTHER was told to carry out."""
    made = []

    def entries(search, offset, limit, match):
        return {"entries": [{"match": match, "options": "", "counters": {}}] if match in (KNOWN, OTHER) else []}

    monkeypatch.setattr(engine, "entries", entries)
    monkeypatch.setattr(engine, "run_admin", lambda commands, check=False: check or made.append(commands))
    return made


def audited(admin):
    return [(entry.action, entry.link, entry.settings) for entry in reversed(admin.audit().entries)]


def test_each_change_is_one_batch_and_on_the_record(admin, batches):
    admin.set_entry(NEW, "delay 5")
    admin.set_entry(KNOWN, "delay 6", replaces=KNOWN)
    admin.set_entry(NEW, "", replaces=KNOWN)
    admin.delete_entry(OTHER)
    admin.zero_entries()
    admin.enable_entries(False)
    assert batches == [
        [f"entry add {NEW} delay 5ms"],
        [f"entry add {KNOWN} delay 6ms"],
        [f"entry delete {KNOWN}", f"entry add {NEW}"],
        [f"entry delete {OTHER}"],
        ["entry zero"],
        ["disable entries"],
    ]
    assert audited(admin) == [
        ("entry added", NEW, "delay 5ms"),
        ("entry changed", KNOWN, "delay 6ms"),
        ("entry changed", f"{NEW} (was {KNOWN})", ""),
        ("entry deleted", OTHER, ""),
        ("entries zeroed", "", ""),
        ("entries disabled", "", ""),
    ]


def test_a_dry_run_gives_the_commands_and_leaves_no_trace(admin, batches):
    assert admin.delete_entry(KNOWN, dry_run=True).commands == [f"entry delete {KNOWN}"]
    assert (batches, audited(admin)) == ([], [])


@pytest.mark.parametrize(
    ("match", "options", "replaces", "message"),
    [
        (OTHER, "delay 1", KNOWN, "another entry has the match"),
        (KNOWN, "delay 1", NEW, "there is no entry"),
        (NEW, "dscp 4 delay 1", None, "dscp: unknown option"),
        (NEW, "delay 9 jitter 1 distribution t.dist", None, "none is read from here"),
        (f"{NEW}\nflush", "delay 1", None, "control character"),
    ],
)
def test_a_refusal_changes_nothing(admin, batches, match, options, replaces, message):
    with pytest.raises(InvalidInputError, match=message):
        admin.set_entry(match, options, replaces=replaces)
    assert (batches, audited(admin)) == ([], [])


def test_the_record_says_so_if_a_checked_change_then_fails(admin, engine, monkeypatch):
    def run_admin(_, check=False):
        if not check:
            raise RequestError("engine_refused", "the disk is full")

    monkeypatch.setattr(engine, "run_admin", run_admin)
    with pytest.raises(NetconfigError, match="disk is full"):
        admin.zero_entries()
    assert audited(admin) == [("entries zeroed", "", ""), ("entry change failed", "", "the disk is full")]


def test_only_root_reaches_the_table(backend, alice, batches):
    with pytest.raises(NotPermittedError):
        alice.admin.entries()
    assert batches == []


def test_only_root_hears_of_problems_in_its_own_ruleset(backend, engine, monkeypatch):
    status = dict.fromkeys(("release", "attach", "pid", "pipes", "rules", "taken", "returned"), 1)
    status |= {
        "socket_cgroups": True,
        "realtime": True,
        "interfaces": [],
        "problems": [],
        "held_bytes": {},
        "spilled_bytes": {},
    }
    monkeypatch.setattr(engine, "status", lambda: status | {"admin_problems": ["wire 1 lacks eth7"]})
    for caller, health in ((ROOT, "warning"), (ALICE, "ok")):
        node, doctor = backend.ask(caller, "node")["node"], backend.ask(caller, "doctor")["checks"]
        assert (node["health"], "eth7" in str(node), "eth7" in str(doctor)) == (health, caller == ROOT, caller == ROOT)
