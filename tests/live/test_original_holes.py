"""The 18 holes and bugs of PlanetLab's netconfig and ipfw-be, one test each. A docstring says what the original did."""

import ctypes
import json
import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.channel import link_fields
from tests.support.checks import assert_between, assert_delay
from tests.support.holdings import in_database, in_engine
from tests.support.lab import ALICE, BOB, PEER_V4, PEER_V6
from tests.support.node import stop
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays, assert_untouched
from tests.support.stream import streaming
from tests.support.traffic import ping, tcp_flow, udp_flow

SECRET = "swordfish"
IN_OPEN = 0x20


def holdings(node):
    return in_database(node), node.ipfw("--slivers list", "--slivers pipe show", "list", "pipe show")


def refusals(user, *links):
    """Asks for each link through the command and through the socket. Nothing may change. Gives all that was said."""
    before, said = holdings(user.host), []
    for link in links:
        result = user.run(["netconfig", *link.split()], check=False)
        assert (result.returncode, result.stdout) == (2, ""), f"{link}: {result.stderr}"
        reply = user.channel().attempt("config", **link_fields(link))
        assert not reply["ok"], link
        assert reply["error"]["code"].startswith(("bad_", "unknown_")), reply
        said += [result.stderr, json.dumps(reply)]
    assert holdings(user.host) == before
    return "".join(said)


def tripwire(node):
    """A program, and the file that it makes if anyone runs it."""
    (node.directory / "open").mkdir()
    (node.directory / "open").chmod(0o777)
    ran = node.directory / "open/ran"
    program = node.write("tripwire", f"#!/bin/sh\ntouch {ran}\n")
    program.chmod(0o755)
    return program, ran


@contextmanager
def nothing_opened_in(directory):
    """Nor the directory itself, as a listing would."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(directory), IN_OPEN) > 0
        yield
        assert events.read(4096) is None
        os.listdir(directory)
        assert events.read(4096), "the watch sees nothing"


def private_directory(node):
    directory = node.directory / "private"
    directory.mkdir(mode=0o700)
    (directory / f"{SECRET}.txt").write_text("")
    (directory / "profile.toml").write_text(f'{SECRET} = "delay 5"')
    return directory


def test_01_words_do_not_become_arguments_of_a_root_program(node, alice):
    """A path as the last word made ipfw read a command file, through a preprocessor that the user named."""
    program, ran = tripwire(node)
    commands = node.write("commands", "add 1 count ip from any to any\n")
    refusals(alice, f"client 80 IN delay 5 OUT delay 5 -p {program} {commands}", f"client 80 IN delay 5 {commands}")
    for fields in ({"words": ["IN", "delay", "5\nflush"]}, {"words": ["IN", "delay 5 //"]}, {"selector": "80 // x"}):
        assert not alice.channel().attempt("config", **link_fields("client 80 IN delay 5") | fields)["ok"]
    assert (ran.exists(), in_engine(node)) == (False, [])


def test_02_root_opens_no_path_that_a_user_names(lab):
    """Root read `profile NAME`, through .. and links, quoted its first word, and hung on a FIFO."""
    node, alice = lab.node, lab.node.user(ALICE)
    node.write_policy("")
    (node.directory / "profiles").mkdir()
    node.start_backend()
    private = private_directory(node)
    os.mkfifo(private / "fifo")
    (node.directory / "link.toml").symlink_to(private / "profile.toml")
    paths = [private / "profile.toml", private / "fifo", node.directory / "link.toml", "../private/profile"]
    with nothing_opened_in(private):
        said = refusals(alice, *(f"client 80 profile {path}" for path in paths))
        said += refusals(alice, *(f"client 80 IN {use} {paths[0]}" for use in ("airtime", "jitter 1 distribution")))
        for op in ("profile_show", "profile_fetch", "table_fetch"):
            said += "".join(json.dumps(alice.channel().attempt(op, name=str(path))) for path in paths)
    assert SECRET not in said


def test_03_a_sliver_cannot_feed_anothers_pipe(alice, bob, peer):
    """`pipe N` and `sched N` were options of a pipe, and joined it to any other."""
    bob.netconfig(f"client 7000 {LINK}")
    number = bob.netconfig("show pipes").stdout.partition(":")[0]
    refusals(alice, *(f"client 7000 OUT delay 5 {word} {number}" for word in ("pipe", "sched", "weight")))
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), UNSHAPED)
    assert_untouched(bob)


def test_04_nothing_shows_anothers_links(node, alice, bob):
    """`show` printed every sliver's ports, peers and counters."""
    profile = node.write("mine.toml", 'in = "delay 4321"')
    bob.netconfig(f"profile add {SECRET} {profile}")
    bob.netconfig(f"client 54321@203.0.113.77 profile {SECRET}")
    alice.netconfig("client 80 IN delay 5 seed 1")
    commands = ["show", "show rules", "show pipes", "profile list", "export", "doctor", "delete client 1", "admin list"]
    commands += ["admin audit", f"show --sliver {BOB}", f"export --sliver {BOB}", "delete all --dry-run"]
    for command in commands:
        result = alice.netconfig(command, check=False)
        assert "usage" not in result.stderr, command
        for private in (SECRET, "203.0.113.77", "54321", "4321ms", "4321 ms"):
            assert private not in result.stdout + result.stderr, command
    assert alice.channel().attempt("show_links", sliver=str(BOB))["error"]["code"] == "not_permitted"


def test_05_refresh_stores_no_word_as_the_expiry(alice):
    """Its third word was stored unchecked, which made a link permanent or hid its pipes from the allocator."""
    alice.netconfig("client 80 -t 1h IN delay 5")
    before = alice.link()
    for word in ("BLOCK", "forever", "99999999999days", "nan"):
        assert alice.netconfig(f"refresh client 80 {word}", check=False).returncode == 2
        reply = alice.channel().attempt("refresh", **link_fields("client 80"), lifetime=word)
        assert reply["error"]["code"] == "bad_lifetime"
    assert alice.link() == before


def test_06_a_request_is_not_expanded_as_a_file_pattern(node, alice):
    """Root expanded it, and -v echoed the result."""
    private = private_directory(node)
    with nothing_opened_in(private):
        said = refusals(alice, f"client {private}/* IN", f"client 80 IN {private}/*", f"client 80 profile {private}/*")
    assert SECRET not in said


def test_07_a_dry_run_leaves_the_locks_alone(node, alice):
    """It took no lock, but removed the lock file when it ended."""
    before = holdings(node)
    alice.netconfig("client 80 IN delay 5 --dry-run")
    assert "already running" in node.root.run(node.backend_command, check=False, timeout=20).stderr
    assert holdings(node) == before


def test_08_no_state_lies_where_a_user_can_reach_it(lab):
    """The state file and its copies had fixed names in /tmp."""
    node, alice, shared = lab.node, lab.node.user(ALICE), lab.node.directory / "tmp"
    shared.mkdir()
    shared.chmod(0o1777)
    node.environment["TMPDIR"] = str(shared)
    with nothing_opened_in(shared):
        node.start_backend()
        alice.netconfig("client 80 IN delay 5")
    for pid in (node.backend.pid, node.engine_pid()):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # A connection may close meanwhile.
                if int(descriptor.name) > 2 and descriptor.is_file() and (file := descriptor.readlink()).is_absolute():
                    assert file.parent in (node.state_dir, node.run_dir)
                    assert alice.run(f"test -r {file} -o -w {file} -o -w {file.parent}", check=False).returncode == 1
    node.stop_backend()
    refused = node.root.run(f"netconfigd --state-dir {shared} --run-dir {node.run_dir}", check=False, timeout=20)
    assert (refused.returncode, "shared by all users" in refused.stderr) == (1, True)


def test_09_no_shell_sees_the_arguments(node, alice):
    """The frontend pasted them into `sudo sh -c`."""
    program, ran = tripwire(node)
    refusals(alice, f"client 80 IN delay 5;{program}", f"client $({program}) IN", f"client 80 profile `{program}`")
    assert not ran.exists()


def test_10_a_delay_profiles_points_are_bounded(node, alice):
    """More than 1024 overran the parser's array."""

    def profile(points):
        return node.write("points.txt", "prob delay\n" + "".join(f"{n / points:.6f} {n}\n" for n in range(points)))

    link = "client 80 IN bw 1Mbit/s airtime"
    refused = alice.netconfig(f"{link} {profile(4097)}", check=False)
    assert (refused.returncode, "the limit is 4096 points" in refused.stderr, in_engine(node)) == (2, True, [])
    alice.netconfig(f"{link} {profile(4096)}")


def test_11_every_protocol_has_its_owner(alice, bob, peer):
    """Only TCP over IPv4 had one. UDP got an uninitialised id, and ICMP and later fragments never matched."""
    alice.netconfig(f"client any {LINK}")
    for port, user, delays, round_trip in ((7000, bob, UNSHAPED, 0), (7001, alice, AT_CLIENT, IN_MS + OUT_MS)):
        for address in (PEER_V4, PEER_V6):
            assert_delays(udp_flow(user, peer.root, address, port), delays, size=4000)
            assert_delay("ping", ping(user, address), round_trip)
        assert_delays(tcp_flow(user, peer.root, PEER_V6, port), delays)


def test_12_the_lifetime_flag_works_at_the_end(alice):
    """There it was a syntax error, and on `refresh` the text -t became the expiry."""
    for command, seconds in (("config client 80 IN delay 5 -t 2hours", 7200), ("refresh client 80 -t 10min", 600)):
        asked = time.time()
        alice.netconfig(command)
        assert_between("expiry", alice.link()["expires"], asked + seconds - 1, time.time() + seconds + 1)


def test_13_a_bad_time_is_named(node, alice):
    """It was not caught, and led to a misleading error."""
    refused = alice.netconfig("client 80 -t 3fortnights IN delay 5", check=False)
    assert (refused.returncode, "time '3fortnights'" in refused.stderr, in_engine(node)) == (2, True, [])


def test_14_letter_case_changes_no_rule(alice):
    """`service` with addresses was refused, but `SERVICE` was not. Here both are allowed, and are one link."""
    alice.netconfig(f"service 80@{PEER_V4} IN delay 5")
    changed = alice.channel().ask("config", **link_fields(f"SERVICE 80@{PEER_V4} IN delay 6"))
    assert (changed["action"], alice.link()["type"]) == ("changed", "service")


def test_15_a_sliver_is_not_mistaken_for_one_whose_number_starts_alike(node):
    """Sliver 50 kept its block while sliver 500 had links."""
    uids = [5000, *range(50_000, 50_010)]  # which become slivers 1 to 11
    for uid in uids:
        node.user(uid).channel().ask("config", **link_fields("client 80 IN delay 5"))
    node.user(5000).netconfig("delete client 80")
    assert {rule.uid for rule in in_engine(node)} == set(uids[1:])


def test_16_a_refused_first_request_allocates_nothing(node, alice):
    """It left the sliver's block and table entry behind."""
    before = node.ask_engine("status")
    refusals(alice, "client 80 IN delay 5 OUT plr 5")
    after = node.ask_engine("status")
    assert [after[name] for name in ("slivers", "rules", "pipes")] == [0, before["rules"], 0]
    assert in_engine(node) == []


def test_17_no_packet_meets_a_rule_whose_pipe_is_missing(alice, peer):
    """Rules were added first, and dropped what they matched until the pipes were there."""
    channel, matched = alice.channel(), 0
    with streaming(udp_flow(alice, peer.root, PEER_V4, 7000), interval_ms=0.1) as stream:
        for _ in range(15):
            channel.ask("config", **link_fields("client 7000 IN delay 1 OUT delay 1"))
            time.sleep(0.01)
            matched += channel.ask("delete_all")["links"][0]["matched"]
    stream.assert_nothing_lost()
    assert matched


def test_18_a_link_that_the_engine_did_not_take_is_not_recorded(lab):
    """The results of ipfw were ignored, so it was recorded even when every call had failed."""
    node, alice = lab.node, lab.node.user(ALICE)
    engine = node.start_engine()
    node.start_backend()
    stop(engine)
    refused = alice.netconfig("client 80 IN delay 5", check=False)
    assert (refused.returncode, "engine" in refused.stderr) == (5, True), refused.stderr
    assert (alice.links(), in_database(node)) == ([], [])
