"""Backups, restores, and starts on a database that is not the one that the files belong to."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.holdings import in_database, in_engine
from tests.support.lab import ALICE, CAROL, PEER_V4
from tests.support.node import admin
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays
from tests.support.stream import streaming
from tests.support.traffic import Delays, udp_flow
from tests.support.verdicts import causes
from tests.support.web import token_of

SERIES = "time_s,down_delay_ms,up_delay_ms\n0,20,35\n3600,20,35\n"


def set_trace(user, port=7000):
    file = user.host.write("path.csv", SERIES)
    user.netconfig(f"client {port} IN trace {file} OUT trace {file}")


def trace_names(directory):
    return sorted(path.name for path in directory.glob("traces/*"))


def is_taken(user, token):
    return user.channel().refusal_of_token(token) is None


def test_one_file_brings_everything_to_another_node(lab, node, alice):
    set_trace(alice)
    (roots := node.directory / "roots").mkdir()
    series = node.write("roots.csv", "time_s,delay_ms\n0,30\n3600,30\n")
    node.run(f"netconfig trace convert {series} {roots}/delay.json")
    node.ipfw("enable persist", f"pipe 1 config trace {roots}/delay.json", "add pipe 1 dst-port 7100 out")
    copy = node.directory / "copy.db"
    for _ in range(4):
        admin(node, f"backup {copy}")
    assert (copy.stat().st_mode & 0o777, len(os.listdir(node.state_dir / "backups"))) == (0o600, 3)

    node.stop_backend()
    for directory in (node.state_dir, roots):
        shutil.rmtree(directory)
    node.start_backend()
    assert (admin(node, f"restore {copy} --dry-run")["links"], alice.links()) == (1, [])
    assert "restored 1 link, 0 profiles, 2 traces and root's ruleset" in node.run(f"netconfig admin restore {copy}")
    for _ in range(2):
        flow = udp_flow(alice, lab.peer.root, PEER_V4, 7000)
        assert_delays(flow, AT_CLIENT)
        flow.server.close()
        flow = udp_flow(node.root, lab.peer.root, PEER_V4, 7100)
        assert_delays(flow, Delays(there=30, back=0))
        flow.server.close()
        assert alice.link()["fidelity"] == "degraded"
        node.stop_backend()
        node.start_backend()


def test_a_restore_undoes_what_came_later_but_revives_no_token_and_disturbs_no_other_link(node, alice, bob, peer):
    alice.netconfig(f"client 7000 {LINK}")
    bob.netconfig(f"client 7001 {LINK}")
    revoked, held = token_of(alice), in_engine(node)
    backup = admin(node, "backup")["path"]
    alice.netconfig("login --revoke all")
    alice.netconfig("delete all")
    alice.netconfig(f"client 7002 {LINK}")
    node.ipfw("enable persist", "pipe 1 config delay 30", "add pipe 1 dst-port 7002 out")
    later = token_of(bob)
    node.run(f"netconfig admin suspend {CAROL}")

    with streaming(udp_flow(bob, peer.root, PEER_V4, 7001)) as stream:
        admin(node, f"restore {backup}")
    stream.assert_undisturbed(AT_CLIENT)
    assert in_database(node) == in_engine(node) == held
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7002), UNSHAPED)
    assert (is_taken(alice, revoked), is_taken(bob, later)) == (False, True)
    assert (causes(alice.link()), bob.link()["gaps"]) == ({"restored"}, [])
    assert "suspended" in node.user(CAROL).netconfig("client 80 IN delay 1", check=False).stderr
    latest = admin(node, "audit")["entries"][0]
    assert (latest["action"], latest["actor_uid"]) == ("backup restored", 0)
    assert len(list(node.state_dir.glob("orphans/*/netconfig.db"))) == 1


def altered(statement):
    def alter(file):
        with closing(sqlite3.connect(file, isolation_level=None)) as database:
            database.execute(statement)

    return alter


def test_a_bad_backup_changes_nothing(node, alice):
    set_trace(alice)
    whole = admin(node, "backup")["path"]
    alice.netconfig(f"client 7001 {LINK}")
    before = alice.netconfig("export").stdout, sorted(os.listdir(node.state_dir))
    for spoil, cause in [
        (lambda file: os.truncate(file, file.stat().st_size // 2), "damaged"),
        (lambda file: file.write_text("{}"), "not one that"),
        (altered("PRAGMA user_version = 999"), "newer release"),
        (altered("PRAGMA user_version = 0"), "not netconfigd's"),
        (altered("UPDATE backup_files SET content = x'00'"), "altered"),
        (altered("UPDATE backup_files SET name = '../policy.toml'"), "no backup has"),
        (altered("INSERT INTO backup_files VALUES ('engine/ipfw.rules', 0, CAST('add no' AS BLOB))"), "ruleset"),
    ]:
        file = node.directory / "bad.db"
        shutil.copy(whole, file)
        spoil(file)
        refused = node.root.netconfig(f"admin restore {file}", check=False)
        assert (refused.returncode, cause in refused.stderr) == (2, True), refused.stderr
    assert alice.netconfig(f"admin restore {node.write('mine.db', '')}", check=False).returncode == 4
    assert (alice.netconfig("export").stdout, sorted(os.listdir(node.state_dir))) == before


@pytest.mark.parametrize("way", ["the option", "in the database's place", "cut off"])
def test_a_backup_is_restored_while_no_backend_runs(node, alice, peer, way):
    set_trace(alice)
    token, backup, database = token_of(alice), node.directory / "backup.db", node.state_dir / "netconfig.db"
    node.stop_backend()
    node.run(f"{node.backend_command} --backup {backup}")
    shutil.rmtree(node.state_dir / "traces")
    database.write_text("damaged")
    if way == "in the database's place":
        shutil.copy(backup, database)
    elif way == "cut off":
        (node.state_dir / "traces").write_text("stands in the way of the traces")
        assert node.root.run(f"{node.backend_command} --restore {backup}", check=False).returncode == 1
        (node.state_dir / "traces").unlink()
    else:
        node.run(f"{node.backend_command} --restore {backup}")
    node.start_backend()
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), AT_CLIENT)
    assert not is_taken(alice, token), "nothing tells whether it was revoked since"


@pytest.mark.parametrize("database_is", ["missing", "empty", "older"])
def test_a_start_deletes_no_trace_that_its_database_lacks(lab, database_is):
    node, alice, log = lab.node, lab.node.user(ALICE), lab.node.directory / "log"
    database = node.state_dir / "netconfig.db"
    node.start_backend()
    node.stop_backend()
    older = database.read_bytes()
    node.start_backend()
    set_trace(alice)
    node.stop_backend()
    names, latest = trace_names(node.state_dir), database.read_bytes()

    database.unlink()
    if database_is == "empty":
        database.touch()
        assert "it is empty" in node.root.run(node.backend_command, check=False).stderr
        assert trace_names(node.state_dir) == names
        return
    if database_is == "older":
        database.write_bytes(older)
    node.start_backend(log=log)
    node.stop_backend()
    (orphans,) = node.state_dir.glob("orphans/*")
    assert (trace_names(orphans), len(names)) == (names, 2)
    assert all(f"set aside as {orphans}/traces/{name}" in log.read_text() for name in names)

    database.write_bytes(latest)
    node.start_backend()
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), AT_CLIENT)
