"""Stored profiles and tables, from the Python API to a real database, with the engine's real parser."""

import time
from pathlib import Path

import pytest

from netconfig import InvalidInputError, Load, NotPermittedError
from netconfigd.access import limits
from netconfigd.engine.rules import MAX_SLIVER_ID
from tests.backend.builders import ALICE, JITTER, link, save, sliver
from tests.client.samples import DELAY_PROFILE, DELAY_PROFILE_WITHOUT_RATE, DISTRIBUTION, NETEM, TOML, atc


def tables(database):
    return sorted(row["name"].partition(":")[0] for row in database.execute("SELECT name FROM tables"))


def pipe_in(client, words):
    return client.configure("client", 80, words).links[0].pipes["in"]


def test_a_name_is_the_slivers_then_the_sites_then_ours_then_a_file(alice, bob):
    def origins(client):
        listed = {profile.name: profile.origin for profile in client.profiles()}
        simulated = client.simulate("profile 3G", Load(packets=1)).pipes["in"]
        return {pipe_in(client, "profile 3G").profile.origin, client.profile("3G").origin, listed["3g"]} | {
            simulated.profile.origin
        }

    Path("3G").write_text(TOML)
    assert origins(alice) == {"shipped"}
    assert pipe_in(alice, "profile ./3G").profile.origin == "file"
    Path("profiles/3g.json").write_text(atc())
    assert origins(alice) == {"site"}
    assert "hides this site's profile" in alice.add_profile("3G", "3G").notes[0]
    assert (origins(alice), origins(bob)) == ({"stored"}, {"site"})
    alice.delete_profile("3g")
    assert origins(alice) == {"site"}


@pytest.mark.parametrize(
    "text", [TOML, atc(), NETEM, DELAY_PROFILE, DELAY_PROFILE_WITHOUT_RATE, f'in="{JITTER} t.dist"']
)
def test_a_stored_profile_gives_what_its_file_did_once_the_files_are_gone(alice, text):
    Path("file").write_text(text)
    expected = pipe_in(alice, "IN bw 1Mbit/s seed 1 profile file").options
    alice.delete_all()
    alice.add_profile("mine-5.5", "file")
    Path("file").unlink()
    Path("t.dist").unlink()
    words = "IN bw 1Mbit/s seed 1 profile mine-5.5"
    assert pipe_in(alice, words).options == alice.simulate(words, Load(packets=1)).pipes["in"].options == expected


def test_a_link_keeps_the_profile_as_it_was_when_set(alice, backend, engine, database):
    alice.add_profile("mine", "p.toml")
    options = pipe_in(alice, "profile mine").options
    Path("other").write_text(TOML)
    assert alice.add_profile("mine", "other").action == "replaced"
    alice.delete_profile("mine")
    engine.configured.clear()
    backend.emulation.install_all()
    assert engine.configured == [options] == [alice.links()[0].pipes["in"].options]
    assert [tuple(row) for row in database.execute("SELECT action, link FROM audit")] == [
        ("profile added", "mine"),
        ("created", "client 80"),
        ("profile replaced", "mine"),
        ("profile deleted", "mine"),
    ]


def test_a_table_is_kept_once_and_only_while_something_cites_it(alice, backend, database):
    alice.configure("client", 80, f"IN {JITTER} t.dist OUT {JITTER} t.dist")
    alice.configure("client", 81, f"IN {JITTER} t.dist", lifetime=1)
    alice.add_profile("mine", "p.toml")
    assert tables(database) == ["file", "table"]
    alice.configure("client", 80, f"IN {JITTER} u.dist")
    assert tables(database) == ["file", "table", "table"]
    backend.now_ms += 1000
    backend.service.expire()
    assert tables(database) == ["file", "table"]
    alice.delete_all()
    assert tables(database) == ["file"]
    alice.delete_profile("mine")
    assert tables(database) == []


def test_shown_options_can_be_used_again_by_their_owner_alone(alice, bob):
    options = pipe_in(alice, f"IN {JITTER} t.dist").options
    assert alice.configure("server", 22, f"OUT {options}").links[0].pipes["out"].options == options
    assert alice.simulate(f"IN {options}", Load(packets=1)).pipes["in"].options == options
    for use in (lambda: pipe_in(bob, f"IN {options}"), lambda: bob.simulate(f"IN {options}")):
        with pytest.raises(InvalidInputError, match="table:"):
            use()


def test_a_temporary_link_puts_back_the_tables_of_the_one_it_replaced(alice, backend, database):
    backend.now_ms = time.time_ns() // 1_000_000
    options = pipe_in(alice, f"IN {JITTER} t.dist").options
    Path("t.dist").unlink()
    with alice.temporary_link("client", 80, "profile 3g"):
        assert tables(database) == []
    assert (alice.links()[0].pipes["in"].options, tables(database)) == (options, ["table"])


def test_the_backend_opens_no_table_that_a_user_names(backend, alice):
    Path("profiles/t.dist").write_text(DISTRIBUTION)
    Path("profiles/shaped.toml").write_text(f'in = "{JITTER} t.dist"')
    assert "table:" in pipe_in(alice, "profile shaped").options
    assert "table:" in alice.simulate("profile shaped", Load(packets=1)).pipes["in"].options
    for name in ("t.dist", str(Path("u.dist").absolute())):
        words = ["profile", "shaped", "IN", "distribution", name]
        assert backend.ask(ALICE, "config", type="client", selector="80", words=words)["error"]["file"] == name


def test_dry_runs_change_nothing(alice, database):
    alice.add_profile("mine", "p.toml")
    before = list(database.iterdump())
    assert alice.add_profile("new", "p.toml", dry_run=True).action == "added"
    assert alice.delete_profile("mine", dry_run=True).dry_run
    assert alice.configure("client", 80, f"IN {JITTER} u.dist", dry_run=True).action == "created"
    assert list(database.iterdump()) == before


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda client: client.add_profile("a/b", "p.toml"), "cannot name a profile"),
        (lambda client: client.add_profile("x" * 65, "p.toml"), "up to 64"),
        (lambda client: client.add_profile("In", "p.toml"), "read as a direction"),
        (lambda client: client.add_profile("mine", "gone"), "there is no file 'gone'"),
        (lambda client: client.add_profile("mine", "bad.toml"), "'bad.toml' line 1: .*gone.dist"),
        (lambda client: client.delete_profile("3g"), "that is a shipped profile"),
        (lambda client: client.delete_profile("other"), "no stored profile 'other'"),
        (lambda client: pipe_in(client, f"IN {JITTER} bad.toml"), "bad.toml.* line 1"),
    ],
)
def test_bad_input_changes_nothing(alice, database, act, message):
    Path("bad.toml").write_text(f'in = "{JITTER} gone.dist"')
    alice.add_profile("mine", "p.toml")
    before = list(database.iterdump())
    with pytest.raises(InvalidInputError, match=message):
        act(alice)
    assert list(database.iterdump()) == before


@pytest.mark.parametrize("of_node", [False, True])
@pytest.mark.parametrize("dry_run", [False, True])
def test_tables_are_limited(backend, alice, database, monkeypatch, of_node, dry_run):
    pipe_in(alice, f"IN {JITTER} t.dist")
    if of_node:
        monkeypatch.setattr(limits, "MAX_NODE_TABLE_BYTES", 1)
    else:
        backend.set_policy("limits.stored_bytes = 1")
    before = list(database.iterdump())
    with pytest.raises(NotPermittedError, match="limit"):
        alice.configure("client", 81, f"IN {JITTER} u.dist", dry_run=dry_run)
    assert list(database.iterdump()) == before
    assert alice.configure("client", 81, f"IN {JITTER} t.dist").action == "created"


def test_profiles_are_limited_for_each_sliver(backend, alice, bob):
    backend.set_policy("limits.profiles = 1")
    assert [client.add_profile("one", "p.toml").action for client in (alice, alice, bob)] == [
        "added",
        "replaced",
        "added",
    ]
    with pytest.raises(NotPermittedError, match="netconfig profile delete"):
        alice.add_profile("two", "p.toml")


def test_the_id_of_a_sliver_with_profiles_is_not_reused(alice, store):
    alice.add_profile("mine", "p.toml")
    save(store, sliver(2, uid=1002))
    save(store, sliver(MAX_SLIVER_ID, uid=1003), link("client 80"))
    assert store.free_sliver_id() == 2
