"""`export` and `apply`, through the API, with a real database and the real parser of link options."""

import json
from pathlib import Path

import pytest

from netconfig import InvalidInputError, NotPermittedError
from tests.backend.builders import JITTER


@pytest.fixture
def document(alice):
    alice.add_profile("mine", "p.toml")
    alice.configure("client", "443,80", "profile 3g")
    alice.configure("server", "udp/53@10.0.0.0/8", f"SHARED plr 0.1 {JITTER} u.dist")
    alice.configure("service", 9, "")
    return alice.export()


def test_an_export_restores_links_seeds_profiles_and_tables_elsewhere(document, alice, bob):
    for file in ("t.dist", "u.dist", "p.toml"):
        Path(file).unlink()
    applied = bob.apply(document)
    assert (len(applied.created), applied.profiles["added"]) == (3, ["mine"])
    assert bob.export() == document
    assert [link.pipes for link in bob.links()] == [link.pipes for link in alice.links()]
    assert bob.link_report("client", "80,443").profiles == alice.link_report("client", "80,443").profiles
    assert "table:" in bob.configure("client", 1, "profile mine").links[0].pipes["in"].options


def test_an_unchanged_file_changes_nothing(document, backend, alice, database, engine):
    Path("setup.json").write_text(json.dumps(document))
    backend.now_ms += 5000
    before = list(database.iterdump()), list(engine.configured), list(backend.events)
    applied = alice.apply("setup.json")
    assert (applied.action, len(applied.unchanged), applied.commands) == ("unchanged", 3, [])
    assert (list(database.iterdump()), engine.configured, backend.events) == before


def test_a_file_without_seeds_is_also_unchanged_the_second_time(alice):
    pipes = {"in": {"options": "bw 1mbit plr 1%"}, "out": {"options": ""}}
    links = [{"type": "CLIENT", "selector": 80, "pipes": pipes}]
    written = {"format": "netconfig-export", "version": 1, "links": links}
    assert [alice.apply(written).action for _ in range(2)] == ["applied", "unchanged"]


def test_only_what_differs_is_touched_and_what_is_left_out_goes(document, alice, engine, database):
    web = next(link for link in document["links"] if link["type"] == "client")
    web["pipes"]["out"]["options"] = "delay 7ms seed 1"
    engine.configured.clear()
    preview = alice.apply(document | {"links": [web], "profiles": {}}, prune=True, dry_run=True)
    assert len(alice.links()) == 3
    applied = alice.apply(document | {"links": [web], "profiles": {}}, prune=True)
    assert (applied.changed, len(applied.deleted), applied.profiles["deleted"]) == (["client 80,443"], 2, ["mine"])
    assert (applied.commands, engine.configured) == (preview.commands, ["delay 7ms seed 1"])
    assert database.execute("SELECT count(*) FROM tables").fetchone()[0] == 0
    assert [report.end for report in alice.reports()] == ["deleted"] * 2


def test_stored_profiles_and_traces_go_only_when_they_are_pruned(document, backend, alice):
    Path("a.down").write_text("1\n2\n")
    alice.configure("client", 1, "IN trace a.down")
    empty = document | {"links": [], "profiles": {}}
    applied = alice.apply(empty)
    assert (alice.links(), applied.profiles["deleted"]) == ([], [])
    assert applied.notes == ["kept, though the file lacks them: profile mine, 1 trace; --prune deletes them"]
    backend.now_ms += 10**10
    backend.core.recordings.sweep()
    assert (list(alice.export()["profiles"]), len(list(Path("traces").iterdir()))) == (["mine"], 1)
    assert alice.apply(empty).action == "unchanged"
    alice.apply(empty, prune=True)
    assert (alice.export()["profiles"], list(Path("traces").iterdir())) == ({}, [])


def last_link(**fields):
    return lambda document: document["links"].append({"type": "client", "selector": "7", "pipes": {}} | fields)


@pytest.mark.parametrize(
    ("spoil", "message", "marker"),
    [
        (lambda document: document.update(version=2), "reads exports of version 1", '"version"'),
        (lambda document: document.update(link=[]), "unknown key 'link'", '"link"'),
        (lambda document: document.update(links=None), "write \\[\\] for none", '"links"'),
        (lambda document: document.update(tables={}), 'not among "tables"', '"tables"'),
        (lambda document: document["profiles"].update({"in": {"definition": {"in": ""}}}), "direction", '"in"'),
        (lambda document: document["profiles"]["mine"]["definition"].update(out="plr 5"), "plr 5", '"mine"'),
        (last_link(type="peer"), "unknown link type", '"peer"'),
        (last_link(selector="70000"), "out of range", "70000"),
        (last_link(selector="443,80"), "listed twice", "{"),
        (last_link(pipes={"up": {}}), "unknown key 'up'", '"up"'),
        (last_link(pipes={"in": {"options": ""}, "shared": {"options": ""}}), "cannot go with", '"pipes"'),
        (last_link(pipes={"in": {"options": "plr 5"}}), "plr 5", "plr 5"),
        (last_link(pipes={"in": {"options": "delay 1\nflush"}}), "plain text", "flush"),
        (last_link(pipes={"in": {"options": f"{JITTER} t.dist"}}), "'t.dist' is not among", "t.dist"),
        (last_link(pipes={"in": {"options": "", "profile": {"name": "a", "origin": 1}}}), "exported", '"profile"'),
    ],
)
def test_a_mistake_names_its_line_and_nothing_is_applied(document, bob, database, spoil, message, marker):
    spoil(document)
    text = json.dumps(document, indent=1)
    Path("setup.json").write_text(text)
    before = list(database.iterdump())
    with pytest.raises(InvalidInputError, match=message) as refusal:
        bob.apply("setup.json")
    line = int(str(refusal.value).split(" line ")[1].split(":")[0])
    assert marker in text.splitlines()[line - 1]
    assert list(database.iterdump()) == before


@pytest.mark.parametrize("limit", ["links = 2", "selector_entries = 2", "profiles = 0", "stored_bytes = 10"])
def test_a_file_past_a_limit_is_refused_whole(document, backend, bob, database, limit):
    backend.set_policy(f"limits.{limit}")
    before = list(database.iterdump())
    with pytest.raises(NotPermittedError, match=limit.split()[0]):
        bob.apply(document)
    assert list(database.iterdump()) == before
