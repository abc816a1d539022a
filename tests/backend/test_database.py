import sqlite3
from contextlib import closing

import pytest

from netconfig.shared.links.model import PipeSettings
from netconfigd.engine.rules import MAX_SLIVER_ID
from netconfigd.errors import RequestError, StartupError
from netconfigd.model import Gap
from netconfigd.store import audit as audit_store
from netconfigd.store.database import FIRST_VERSION, open_database, read_migrations
from netconfigd.store.store import Store
from tests.backend.builders import ALICE, Backend, link, save, sliver


def pragma(connection, name):
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_a_new_database_is_durable_and_versioned(database):
    assert [pragma(database, name) for name in ("journal_mode", "synchronous", "foreign_keys")] == ["wal", 2, 1]
    assert pragma(database, "user_version") == max(read_migrations()) >= FIRST_VERSION


def test_a_migration_runs_once_and_wholly_or_not_at_all(tmp_path):
    path = tmp_path / "db"
    first, second = "CREATE TABLE t (n); INSERT INTO t VALUES (1);", "UPDATE t SET n = n + 1;"
    open_database(path, {6: first}).close()
    with pytest.raises(StartupError):
        open_database(path, {6: first, 7: second + "SELECT * FROM missing;"})
    for _ in range(2):
        with closing(open_database(path, {6: first, 7: second})) as connection:
            assert (pragma(connection, "user_version"), connection.execute("SELECT n FROM t").fetchone()[0]) == (7, 2)


def test_a_version_6_database_keeps_its_runs_and_what_has_degraded_its_links(tmp_path):
    path = tmp_path / "db"
    open_database(path, {6: read_migrations()[6]}).close()
    run_sql(
        path,
        f"""
        INSERT INTO slivers VALUES (1, 'uid', '{ALICE.uid}', NULL, NULL, NULL);
        INSERT INTO runs VALUES (4, 1, 2, '/job/run', 77, 123, 'boot:5', '["ping"]');
        INSERT INTO links VALUES (1, 1, '', 'client', '80', 1000, 9000000000000, 1000, 0, '[]', '{{"unemulated": 2}}');
        INSERT INTO pipes VALUES (10000, 1, 'in', 'delay 5ms seed 7', NULL, 5000000, NULL, NULL,
            '{{"packets": 9, "unemulated": 3}}', NULL, 0);
        """,
    )
    with closing(open_database(path, read_migrations())) as connection:
        store = Store(connection)
        ((_, run, _),) = store.runs.all()
        assert (run.id, run.cgroup.path, run.pid, run.guard, run.tolerance_ns) == (4, "/job/run", 123, None, None)
        backend = Backend(store, tmp_path)
        (shown,) = backend.links(ALICE)
        assert (shown["fidelity"], shown["unemulated"], shown["pipes"]["in"]["packets"]) == (
            "degraded",
            {"stalled": 5},
            9,
        )


def make_newer(path):
    run_sql(path, "PRAGMA user_version = 999")


def make_foreign(path):
    run_sql(path, "PRAGMA user_version = 0")


def make_garbage(path):
    path.write_bytes(b"not a database" * 100)


def overwrite_pages(path):
    content = path.read_bytes()
    path.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (make_newer, "schema version 999, from a newer netconfigd"),
        (make_foreign, "is not netconfigd's"),
        (make_garbage, "is damaged"),
        (overwrite_pages, "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged: it is empty"),
    ],
)
def test_an_unusable_database_is_refused_and_kept(tmp_path, spoil, message):
    path = tmp_path / "db"
    open_database(path, read_migrations()).close()
    spoil(path)
    content = path.read_bytes()
    with pytest.raises(StartupError, match=message):
        open_database(path, read_migrations())
    assert path.read_bytes() == content


def test_links_come_back_as_they_were_saved(store):
    links = [link("client 80@::1", {"in": 1, "out": 2}), link("server any")]
    save(store, sliver(), *links)
    assert store.find_sliver(sliver().owner) == sliver()
    assert store.links(sliver()) == links
    assert store.links(sliver(2)) == []


def test_a_changed_link_keeps_the_counters_of_the_pipes_that_stay(store):
    save(store, sliver(), link("client 80", {"in": 1, "out": 2}))
    store.save_counters({1: {"packets": 5}, 2: {"packets": 6}})
    save(store, sliver(), link("client 80", {"in": 1}, options="plr 0.5"))
    assert store.counters([1, 2]) == {1: {"packets": 5}}


def test_a_failed_transaction_leaves_nothing(store):
    def save_then_fail():
        with store.transaction():
            store.save_sliver(sliver())
            store.save_link(sliver(), link("client 80", {"in": 1}))
            raise RequestError("engine_refused", "no")

    with pytest.raises(RequestError):
        save_then_fail()
    assert (store.find_sliver(sliver().owner), store.next_expiry_ms()) == (None, None)


def test_sliver_ids_are_reused_only_once_they_run_out(store):
    save(store, sliver(1, uid=1001), link("client 80"))
    save(store, sliver(2, uid=1002))
    assert store.free_sliver_id() == 3
    save(store, sliver(MAX_SLIVER_ID, uid=1003), link("client 80"))
    assert store.free_sliver_id() == 2
    save(store, sliver(2, uid=1004), link("client 80"))
    assert store.find_sliver(sliver(uid=1002).owner) is None
    with pytest.raises(RequestError, match="which is the limit"):
        store.free_sliver_id()


def test_a_gap_counts_against_the_links_that_were_there(store, database):
    old = link("client 80")
    save(store, sliver(), old)
    store.add_gap(Gap(10, 20))
    database.execute("UPDATE links SET last_earlier_gap = ?", (store.last_gap_id(),))
    assert store.gaps(sliver(), old) == [Gap(10, 20)]
    (new,) = store.links(sliver())
    assert store.gaps(sliver(), new) == []
    store.add_gap(Gap(5, 6))
    store.add_gap(Gap(7, 8, "suspended"), sliver(2))
    assert store.gaps(sliver(), new) == [Gap(5, 6)]
    assert store.gaps(sliver(2), new) == [Gap(5, 6), Gap(7, 8, "suspended")]


def test_remembered_links_follow_changes_undone_changes_and_steps_of_the_clock(store):
    def expiries():
        return {str(each.key): each.expires_ms for each in store.links(sliver())}

    expected = {f"client {port}": 1000 for port in range(1, 11)}
    save(store, sliver(), *(link(name, expires_ms=1000) for name in expected))
    assert expiries() == expected

    save(store, sliver(), link("client 3", expires_ms=3000))
    expected["client 3"] = 3000
    assert expiries() == expected

    with store.transaction(dry_run=True):
        store.save_link(sliver(), link("client 4", expires_ms=4000))
        assert expiries() == expected | {"client 4": 4000}
    assert expiries() == expected

    # The new link gets the id of the deleted one.
    store.delete_link(sliver(), link("client 10").key)
    save(store, sliver(), link("client 11", expires_ms=expected.pop("client 10")))
    expected["client 11"] = 1000
    assert expiries() == expected

    store.save_boot_time("boot", 0, step_ms=50)
    assert expiries() == {name: expiry + 50 for name, expiry in expected.items()}


def test_a_busy_sliver_pushes_only_its_own_entries_out_of_the_audit_log(store, database, monkeypatch):
    monkeypatch.setattr(audit_store, "ENTRIES_KEPT_PER_SLIVER", 3)
    monkeypatch.setattr(audit_store, "ENTRIES_KEPT", 10)
    with store.transaction():
        for time_ms in range(2000):
            store.audit.add(time_ms, ALICE, sliver(uid=1000 + bool(time_ms)).owner, "created", ("client 80", ""))
    assert [row["time_ms"] for row in database.execute("SELECT time_ms FROM audit")] == [0, 1997, 1998, 1999]


def test_the_whole_audit_log_keeps_its_newest_entries(store, database, monkeypatch):
    monkeypatch.setattr(audit_store, "ENTRIES_KEPT", 3)
    with store.transaction():
        for uid in range(1000):
            store.audit.add(uid, None, sliver(uid=uid).owner, "expired", ("client 80", ""))
    assert [row["time_ms"] for row in database.execute("SELECT time_ms FROM audit")] == [997, 998, 999]


def test_a_version_6_database_gains_what_the_parser_says_of_its_pipes_profiles_and_topologies(tmp_path):
    path = tmp_path / "db"
    played, in_profile, in_topology, unused = (digit * 64 for digit in "abcd")
    trace, shape, edge = (f"table:{digit * 32}" for digit in "123")
    options = f"jitter 1ms distribution {shape} spill trace {trace} trace-seed 0 seed {2**64 - 1}"
    open_database(path, {6: read_migrations()[6]}).close()
    with closing(sqlite3.connect(path)) as old, old:
        old.executescript(
            f"""
            INSERT INTO slivers VALUES (1, 'uid', '{ALICE.uid}', NULL, NULL, NULL);
            INSERT INTO links VALUES (1, 1, '', 'client', '80', 1000, 9000000000000, 1000, 0, '[]', '{{}}');
            INSERT INTO pipes VALUES (10000, 1, 'in', '{options}', NULL, 0, NULL, NULL, NULL, 5, 400);
            INSERT INTO pipes VALUES (10001, 1, 'out', 'seed 7', NULL, 0, NULL, NULL, NULL, NULL, 0);
            INSERT INTO profiles VALUES (1, 'mine', '{{}}', '{{"a.down": "file:1"}}', '{{}}');
            INSERT INTO topologies VALUES (1, 1, 'net', '', 0, '', '{{}}', 0, 0, 0, 0, 0, '{{}}', '[]', NULL, NULL);
            INSERT INTO topology_parts VALUES (1, 1, 'table', '{edge}', '');
            INSERT INTO tables VALUES (1, '{shape}', 5, '1 2 3');
            """
        )
        for name, sha256 in {trace: played, "file:1": in_profile, edge: in_topology}.items():
            text = f'{{"format":"netconfig-trace","sides":{{"both":{{"sha256":"{sha256}"}}}}}}'
            old.execute("INSERT INTO tables VALUES (1, ?, ?, ?)", (name, len(text), text))
        for sha256 in (played, in_profile, in_topology, unused):
            old.execute("INSERT INTO recordings VALUES (1, ?, 400, 1, 0)", (sha256,))
    with closing(open_database(path, read_migrations())) as connection:
        store = Store(connection)
        (migrated,) = store.links(sliver())
        typed = {"recording": played, "trace": trace, "seed": 2**64 - 1, "trace_seed": 0, "spills": True}
        assert [pipe.settings for pipe in migrated.pipes.values()] == [
            PipeSettings(options, None, 0, None, 5, 400, table_names=frozenset({trace, shape}), **typed),
            PipeSettings("seed 7", None, 0, None, seed=7),
        ]
        save(store, sliver(), migrated)
        assert store.links(sliver()) == [migrated]
        store.save_tables(sliver(), {})
        assert len(store.tables(sliver(), [trace, shape, edge, "file:1"])) == 4
        assert {sha256 for _, sha256, _ in store.recordings.all()} == {played, in_profile, in_topology}


def test_a_version_6_audit_log_gains_its_actors_and_only_sessions_end(tmp_path):
    path = tmp_path / "db"
    open_database(path, {6: read_migrations()[6]}).close()
    account = '{"name": "ann", "uid": 1000, "groups": []}'
    with closing(sqlite3.connect(path)) as old, old:
        old.executescript(
            f"""
            INSERT INTO slivers VALUES (1, 'uid', '1000', NULL, NULL, '{account}');
            INSERT INTO tokens VALUES (1, 'a', 'api', 'uid', '0', 1, 0, '', 0, 9);
            INSERT INTO tokens VALUES (3, 'b', 'session', 'uid', '1000', 0, 0, '', 0, 9);
            INSERT INTO audit VALUES
                (1, 0, 1000, 7, 'uid', '1000', 'token created', 'token 2', '', 0, 1, NULL),
                (2, 0, 990, 8, 'uid', '1000', 'created', 'client 80', '', 0, 2, 2),
                (3, 0, 990, 8, 'uid', '1000', 'suspended', '', '', 0, 3, 1),
                (4, 0, NULL, NULL, 'uid', '1000', 'expired', 'client 80', '', 0, 4, NULL);
            """
        )
    with closing(open_database(path, read_migrations())) as connection:
        actors = list(map(tuple, connection.execute("SELECT actor_uid, actor, via FROM audit ORDER BY id")))
        assert actors == [(1000, "ann", "command"), (1000, "ann", "token"), (0, "root", "token"), (None, None, None)]
        assert [(token.kind, token.maker.uid) for token in Store(connection).tokens.all()] == [("api", 0)]
