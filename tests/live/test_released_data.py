"""What users stored with a release opens whole, and shapes traffic. tests/released has it as that release wrote it."""

import json
import shutil
from pathlib import Path

import pytest

import netconfig
from tests.released.__main__ import ROOTS_TRACES
from tests.support.checks import assert_delay
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.shaping import AT_CLIENT, assert_delays
from tests.support.topology import Topology
from tests.support.traffic import Delays, udp_flow

RELEASED = Path(__file__).parents[1] / "released"
each_release = pytest.mark.parametrize("release", [RELEASED / "c2582b9"], ids=lambda path: path.name)


def json_of(user, words):
    return json.loads(user.netconfig(f"{words} --json").stdout)


def assert_setup_is_whole(lab, user, release):
    assert json.loads(user.netconfig("export").stdout) == json.loads((release / "export.json").read_text())
    user.netconfig("client 7003 profile mine")
    for port in range(7000, 7004):
        assert_delays(udp_flow(user, lab.peer.root, PEER_V4, port), AT_CLIENT)


def assert_records_are_whole(node, release):
    alice = node.user(ALICE)
    assert json_of(alice, "report last") == json.loads((release / "report.json").read_text())
    assert "run 1" in alice.netconfig("report").stdout
    assert "1.6Mbit/s" in alice.netconfig("report last").stdout
    assert "floods the node" in node.user(BOB).netconfig("client 80 IN delay 1", check=False).stderr
    assert len(json_of(node.root, "admin audit")["entries"]) >= 8


@each_release
def test_a_state_directory_with_its_policy_and_saved_ruleset(lab, release):
    node, alice = lab.node, lab.node.user(ALICE)
    shutil.copytree(release / "state", node.state_dir)
    node.state_dir.chmod(0o700)
    node.run(f"cp -r {shutil.copytree(release / 'roots-traces', node.directory / 'roots')} {ROOTS_TRACES}")
    node.write_policy((release / "policy.toml").read_text())
    node.start_backend()

    assert alice.links()[0]["pipes"]["out"]["packets"] == 4
    assert_records_are_whole(node, release)
    assert_setup_is_whole(lab, alice, release)
    assert_delays(udp_flow(node.root, lab.peer.root, PEER_V4, 7100), Delays(there=30, back=0))
    assert len(json_of(alice, "login --list")["tokens"]) == 1
    assert json_of(node.user(BOB), "quota")["sliver"]["limits"]["links"] == 7
    assert not (node.state_dir / "orphans").exists()


@each_release
def test_a_backup_with_the_traces_that_were_copied_beside_it(lab, release):
    node = lab.node
    node.state_dir.mkdir(0o700)
    shutil.copytree(release / "state/traces", node.state_dir / "traces")
    node.start_backend()
    restored = json_of(node.root, f"admin restore {shutil.copy(release / 'backup.db', node.directory)}")
    assert (restored["links"], restored["profiles"], restored["traces"]) == (3, 1, 4)
    assert_records_are_whole(node, release)
    assert_setup_is_whole(lab, node.user(ALICE), release)


@each_release
def test_an_export_a_report_and_a_map(lab, node, bob, release):
    bob.netconfig(f"apply {node.write('export.json', (release / 'export.json').read_text())}")
    assert_setup_is_whole(lab, bob, release)

    written = json.loads((release / "report.json").read_text())
    report = netconfig.Report.from_dict(written)
    assert (report.to_dict(), report.faults, report.link.pipes["in"].packets) == (written, [], 2)
    bob.netconfig(f"client 7004 {report.changes[0].settings}")
    assert_delay("by the report's settings", udp_flow(bob, lab.peer.root, PEER_V4, 7004).delays().back, 150.64)

    assert_delays(Topology(bob, (release / "pair.toml").read_text()).flow("a", "b"), Delays(there=20, back=20))
