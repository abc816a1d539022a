"""The installed product through slivers' directories: its own channels, and its backends behind a stand-in for vsys."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.checks import wait_until
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, BOB, CAROL, PEER_V4
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays
from tests.support.traffic import udp_flow
from tests.support.vsys_daemon import VsysDaemon, original_call

POLICY = f"[slivers.pl_alice]\nuid = {ALICE}\n[slivers.pl_bob]\nuid = {BOB}\n"
ABORTING = "ipfw-be aborting (netconfig help): "
WAYS = ["netconfig.control", "fd_netconfig.control", "ipfw-be.in"]


@pytest.fixture
def slices(lab):
    """Each slice's directory. netconfigd serves pl_alice's and root's; vsys, if it is started, serves all."""
    node = lab.node
    directories = {name: node.directory / name / "vsys" for name in ("pl_alice", "pl_bob", "pl_nobody", "root")}
    for directory in directories.values():
        directory.parent.mkdir(0o700)
        directory.mkdir()
    node.write("vsys.conf", "".join(f"{directory} {name}\n" for name, directory in directories.items()))
    node.write("vsys.acl", "pl_alice\nroot\n")
    node.write_policy(POLICY)
    node.start_backend()
    return directories


@pytest.fixture
def vsys(lab, slices):
    node = lab.node
    backends, acl = node.directory / "backends", node.write("all.acl", "\n".join(slices))
    backends.mkdir()
    node.run(f"netconfig-vsys --run-dir {node.run_dir} install --acl {acl} {backends}")
    with VsysDaemon(backends, slices) as daemon:
        yield daemon


@pytest.fixture
def one_line(vsys, slices):
    return lambda line, name="pl_alice": original_call(slices[name], os.fsencode(line))


def through(lab, path, arguments, check=True):
    """The command, as a root who came by sudo from Bob's account: neither is to count."""
    settings = {"NETCONFIG_SOCKET": str(path), "SUDO_UID": str(BOB)}
    return lab.node.root.run(f"netconfig {arguments}", env=settings, check=check)


@pytest.mark.usefixtures("vsys")
@pytest.mark.parametrize("way", WAYS)
def test_each_way_acts_for_its_sliver_alone_with_a_true_exit_status(lab, slices, way):
    alice, bob, path = lab.node.user(ALICE), lab.node.user(BOB), slices["pl_alice"] / way
    bob.netconfig("server 9 IN delay 1")
    through(lab, path, f"client 7000 {LINK}")
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert [link["selector"] for link in json.loads(through(lab, path, "show --json").stdout)["links"]] == ["7000"]

    statuses = {
        "client 80 IN delay soon": 2,
        "delete server 9": 3,
        f"delete all --sliver {BOB}": 4,
        "admin suspend pl_bob": 4,
    }
    assert {command: through(lab, path, command, check=False).returncode for command in statuses} == statuses
    assert through(lab, slices["root"] / way, "client 22 IN delay 1", check=False).returncode != 0
    assert (bob.link()["selector"], lab.node.root.links()) == ("9", [])

    ran = through(lab, path, "run IN delay 1 -- echo ran", check=False)
    if way == "ipfw-be.in":
        assert (ran.returncode != 0, ran.stdout, "fd_netconfig" in ran.stderr) == (True, "", True)
    else:
        assert (ran.returncode, ran.stdout) == (0, "ran\n"), ran.stderr

    lab.node.stop_backend()
    assert through(lab, path, "show", check=False).returncode == 5


def test_a_change_whose_reply_is_lost_is_made_once(lab, slices, vsys):
    path = slices["pl_alice"] / "ipfw-be.in"
    through(lab, path, "client 80 IN delay 1")
    vsys.faults = ["none", "lost_reply", "late_reply"]
    # Made twice, this would end in "no such link".
    assert through(lab, path, "delete client 80").stdout.startswith("deleted client 80")
    assert vsys.faults == []


def test_sighup_gives_and_withdraws_channels(lab, slices):
    assert os.listdir(slices["pl_bob"]) == []
    lab.node.write("vsys.acl", "pl_bob\n")
    lab.node.backend.send_signal(signal.SIGHUP)
    wait_until("the channels have changed", (slices["pl_bob"] / WAYS[0]).exists)
    through(lab, slices["pl_bob"], "client 80 IN delay 1")
    assert lab.node.user(BOB).link()["selector"] == "80"
    assert "ACL" in through(lab, slices["pl_alice"], "show", check=False).stderr


def test_a_reload_notes_names_that_get_no_channel_and_a_file_that_is_not_utf8(lab, slices):
    acl = lab.node.write("vsys.acl", f"{ALICE}\npl_nobody\nroot\n")
    notes = json.loads(lab.node.run("netconfig admin reload --dry-run --json"))["notes"]
    causes = (f"{ALICE} is in {acl} but has no directory", "root is in", "the name service knows no user 'pl_nobody'")
    assert [note[: len(cause)] for note, cause in zip(notes, causes, strict=True)] == list(causes)
    acl.write_bytes(b"pl_alice\n# caf\xe9\n")
    assert "line 2 is not UTF-8" in lab.node.root.netconfig("admin reload", check=False).stderr


def test_a_dry_reload_foretells_that_a_directory_is_missing(lab, slices):
    lab.node.write("vsys.acl", "pl_alice\npl_bob\n")
    slices["pl_bob"].rmdir()
    notes = [json.loads(lab.node.run(f"netconfig admin reload --json {flag}"))["notes"] for flag in ("--dry-run", "")]
    assert notes == [[f"pl_bob has no channel in {slices['pl_bob']}: No such file or directory"]] * 2


def test_a_stranger_on_the_node_cannot_use_a_slivers_directory(lab, slices):
    directory = slices["pl_alice"]
    os.chown(directory, ALICE, ALICE)
    for step in (directory, directory.parent):
        step.chmod(0o755)
    lab.node.run("netconfig admin reload")
    settings = {"NETCONFIG_SOCKET": str(directory)}
    statuses = [
        lab.node.user(uid).run("netconfig show", env=settings, check=False).returncode for uid in (ALICE, CAROL)
    ]
    assert statuses == [0, 4]


def test_the_single_file_works_in_a_chroot_that_has_only_python(lab, slices):
    node, jail = lab.node, slices["pl_alice"].parent
    subprocess.run([sys.executable, "-B", CHECKOUT / "scripts/build_single_file.py", jail / "netconfig"], check=True)
    (jail / "usr").mkdir()
    for name in ("bin", "lib", "lib64"):
        (jail / name).symlink_to(f"usr/{name}")
    (jail / "mine.toml").write_text('in = "delay 20ms"\nout = "delay 35ms"\n')
    node.run(f"mount --bind -o ro /usr {jail}/usr", f"mount -t tmpfs tmpfs {jail}/usr/local")

    def inside(arguments):
        return node.run(f"env -i PATH=/usr/bin /usr/sbin/chroot {jail} /netconfig {arguments}")

    inside("client 7000 profile mine.toml")
    assert_delays(udp_flow(node.user(ALICE), lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert "client 7000" in inside("show")
    assert "satellite-geo" in inside("profile list")
    assert "ran" in inside("run profile 3g -- echo ran")
    inside("delete all")
    assert node.user(ALICE).links() == []


def test_the_original_request_gets_the_original_words(lab, one_line):
    alice = lab.node.user(ALICE)
    one_line("config server ssh IN delay 1 OUT delay 2")
    reply = one_line(f"config CLIENT 7000@{PEER_V4} -t 2hours {LINK}").splitlines()
    assert [bool(re.match(r"\d+ +0 +0 pipe \d+ .*// client 7000@", line)) for line in reply[:3]] == [True, True, False]
    assert [found[1] for line in reply if (found := re.match(r"\d+: .* (\d+) ms", line))] == ["20", "35"]
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), AT_CLIENT)

    assert one_line("refresh server 22 -t 3days") == "refreshed timeout for rule server 22\n"
    assert one_line("delete server 22") == f"removing configuration {ALICE} server 22\n"
    assert one_line("delete server 22") == ""
    assert one_line("show rules", "pl_nobody") == f"{ABORTING}No sliver present.\n"
    assert one_line("help").startswith("usage:")
    assert one_line("-v refresh client 7000@" + PEER_V4).startswith("ipfw-be: refreshed")
    assert one_line("-q config client 80 IN delay 5 OUT delay 6").startswith("ipfw pipe ")
    assert len(alice.links()) == 1


def test_the_one_line_request_has_none_of_the_originals_holes(lab, one_line):
    node, alice, bob = lab.node, lab.node.user(ALICE), lab.node.user(BOB)
    mark, secret = node.directory / "mark", node.write("secret", "classified words\n")
    program = node.write("program", f"#!/bin/sh\ntouch {mark}\n")
    program.chmod(0o755)
    os.mkfifo(node.directory / "fifo")
    bob.netconfig(f"client 4242 {LINK}")
    bobs_pipe = node.ipfw("--slivers pipe list").split(":")[0]
    one_line("config client 80 IN delay 1 OUT delay 1")
    before = (alice.link()["expires"], node.ipfw("--slivers list"))

    link = "config client 7000 IN delay 50 OUT"
    for line in [
        f"{link} delay 1 -p {program} {secret}",  # Words as arguments of ipfw.
        f"{link} delay 1; {program}",
        f"{link} profile ../../..{secret}",  # Paths that root would open.
        f"{link} profile {node.directory}/fifo",
        f"{link} pipe {bobs_pipe}",  # Another's pipe.
        f"{link} sched {bobs_pipe}",
        "refresh client 80 BLOCK",  # An unchecked expiry.
        "refresh client 80 -t never",
        f"-v {link} profile {node.directory}/sec*",  # A file pattern.
        "config client 7000@localhost IN delay 1 OUT delay 1",  # A look-up by root.
        f"delete client 4242 --sliver {BOB}",
        "super init",
        f"{link} delay 1\x1b[2J\udcff",
        f"{link} " + "delay 1 " * 3000,
    ]:
        reply = one_line(line)
        assert reply.startswith(ABORTING), line
        assert reply.rstrip("\n").isprintable(), reply
        assert "classified" not in reply
        assert "secret" not in reply or "secret" in line

    assert one_line("delete client 4242") == ""
    shown = one_line("show rules") + one_line("show pipes")
    assert ("client 80" in shown, "4242" in shown, f"{bobs_pipe}:" in shown) == (True, False, False)
    assert (alice.link()["expires"], node.ipfw("--slivers list")) == before
    assert not mark.exists()
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), UNSHAPED)
