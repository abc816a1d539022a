"""The tutorial and the recipes, run as written, and the other pages' examples that need a backend."""

import json
import os
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pytest

from tests.support.checks import assert_between, assert_delay
from tests.support.hosts import User
from tests.support.lab import ALICE, BOB, NODE_V4, PEER_V4, Lab, bring_up, join, wait_for_carrier
from tests.support.manual import RECIPES, TUTORIAL, blocks, reference_examples, transcript, write_stand_ins
from tests.support.shaping import UNSHAPED, assert_delays
from tests.support.topology import processes_of
from tests.support.traffic import Delays, ping, udp_flow, wait_for_listener

# Any answer will do, so it serves no files.
SERVER = "/usr/bin/python3 -m http.server --directory /nonexistent"
EXPERIMENT = "#!/bin/sh\nexec ping -n -c 3 -i 0.01 example.org\n"
SCRIPTS = {f"test_{re.sub('[^a-z0-9]+', '_', heading.lower())}": text for heading, _, text in blocks(RECIPES)}
EXAMPLES = list(reference_examples())
# These name what only the reader has. Their words must be accepted, and the thing found missing.
MISSING = {"report": "link_not_found", "capture": "link_not_found", "login": "token_not_found"}
DRY = ("run", "client", "server", "service", "config")
VARYING = {
    r"\.\.\.": ".*",
    r"\d+-\d+-\d+ [\d:]+": r"[\d :-]+",
    # Ids and seeds, measured times, and the traffic of a web request.
    r"^\d+  +|(?<=run )\d+|(?<=seed )\d+": r"\d+ *",
    r"(?<=time=)[\d.]+|[\d.]+(?= us| s$)|(?<=\)  )[\d.]+": r"[\d.]+",
    r"\d\d packets, \d+": r"[1-9]\d* packets, \d+",
    # One late packet in a few degrades a link.
    r"ok: the emulator kept up|(?<=  )ok  +": "(ok|degraded).*",
}

_uids = count(41000)


@dataclass
class Reader:
    """A user who types into bash, in a directory of their own."""

    user: User
    home: Path

    def type(self, script: str, *, check: bool = True) -> str:
        return self.user.run(["bash", "-ec", f"cd {self.home}; exec 2>&1\n{script}"], check=check).stdout

    def read(self, name: str) -> str:
        return (self.home / name).read_text()

    def report(self, name: str) -> dict[str, Any]:
        return dict(json.loads(self.read(name))["link"])


def log_in(lab: Lab, uid: int) -> Reader:
    home = lab.node.directory / f"home-{uid}"
    home.mkdir()
    write_stand_ins(home)
    (home / "experiment.sh").write_text(EXPERIMENT)
    (home / "experiment.sh").chmod(0o755)
    os.chown(home, uid, uid)
    return Reader(lab.node.user(uid), home)


@pytest.fixture(scope="module")
def site(programs: Path) -> Iterator[Lab]:
    """One node for all readers, who are different users. Its peer is example.org."""
    with Lab(programs) as lab:
        lab.node.name_hosts({"example.org": PEER_V4})
        lab.node.write_policy("[limits]\nspill_bytes = '2GiB'\n")
        lab.peer.root.start(f"{SERVER} 80")
        lab.node.start_backend()
        wait_for_listener(lab.peer, 80)
        yield lab


@pytest.fixture
def reader(site: Lab) -> Iterator[Reader]:
    made = log_in(site, next(_uids))
    yield made
    for pid in processes_of(made.user):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def lab(programs: Path) -> Iterator[Lab]:
    """For the administrator's recipes. Its node has an /etc of its own, for the policy and the account alice."""
    with Lab(programs) as made:
        made.node.run(
            "mkdir /run/changes /run/work",
            "mount -t overlay -o lowerdir=/etc,upperdir=/run/changes,workdir=/run/work overlay /etc",
            "rm -rf /etc/netconfigd",
            ["sh", "-c", f"sed -i '/^alice:/d' /etc/passwd; echo alice:x:{ALICE}:{ALICE}::/:/bin/sh >>/etc/passwd"],
        )
        made.node.start_backend()
        yield made


@pytest.fixture(scope="module")
def administrator(lab: Lab) -> Reader:
    return log_in(lab, 0)


@pytest.fixture
def recipe(request: pytest.FixtureRequest) -> str:
    """The script under the heading that the test is named after."""
    return SCRIPTS[request.node.name]


def times_ms(output: str) -> list[float]:
    return [float(time) for time in re.findall(r"time=([\d.]+) ms", output)]


def answered(output: str) -> list[int]:
    return [int(number) for number in re.findall(r"icmp_seq=(\d+) ttl", output)]


def assert_at_least(what: str, measured_ms: float, expected_ms: float) -> None:
    """For a single sample, which noise may lengthen by any amount."""
    assert_between(what, measured_ms, expected_ms - 0.5, float("inf"), expected_ms)


def as_pattern(shown: str) -> str:
    """A line of the tutorial's output, with room for what differs from run to run."""
    for example, anything in VARYING.items():
        shown = re.sub(example, f"\0{anything}\0".replace("\\", r"\\"), shown)
    return "".join(part if index % 2 else re.escape(part) for index, part in enumerate(shown.split("\0")))


def test_the_tutorial_prints_what_it_shows(site: Lab, reader: Reader) -> None:
    outputs: dict[str, str] = {}
    for heading, _, text in blocks(TUTORIAL):
        for command, shown in transcript(text):
            output = reader.type(command, check=not shown[0].startswith("netconfig: "))
            lines = iter(output.splitlines())
            for pattern in (as_pattern(line) for line in shown if line != "..."):
                assert any(re.fullmatch(pattern, line) for line in lines), f"{command}: no {pattern!r} in\n{output}"
            outputs[heading] = outputs.get(heading, "") + output
            if command.startswith("curl"):
                assert_delays(udp_flow(site.node.user(BOB), site.peer.root, PEER_V4, 443), UNSHAPED)
                assert_delay("ping", ping(reader.user, PEER_V4), 0)

    assert_at_least("3G", min(times_ms(outputs["Give one command a link"])), 300)
    for heading in ("Describe a link yourself", "Keep a link"):
        assert_at_least(heading, 1000 * float(re.findall(r"connected in (\S+) s", outputs[heading])[0]), 50)
    assert_at_least("right1", float(re.findall(r"right1 \(.*\) +(\S+) ms", outputs["Build a network"])[0]), 40)


@pytest.mark.parametrize("page", sorted({example.page for example in EXAMPLES if not example.is_offline}))
def test_the_other_pages_examples_are_accepted(reader: Reader, page: str) -> None:
    for example in (each for each in EXAMPLES if each.page == page):
        program, command, *rest = example.words
        # The offline ones are checked elsewhere, but these write what the next ones read.
        if example.is_offline and not (command == "topology" and "-o" in rest):
            continue
        flags = ["--dry-run"] * (command in DRY) + ["--json"] * (command in MISSING and "--json" not in rest)
        rest = [word if word != "-" or command != "capture" else "out.pcapng" for word in rest]
        result = reader.user.run(["env", "-C", str(reader.home), program, command, *flags, *rest], check=False)
        if result.returncode != 0:
            assert command in MISSING, f"{example}\n{result.stderr}"
            assert json.loads(result.stdout)["error"]["code"] == MISSING[command], f"{example}\n{result.stderr}"


def test_the_check_after_installing_gives_its_round_trip(reader: Reader) -> None:
    output = reader.type("netconfig run OUT delay 30ms -- ping -c 5 -i 0.02 127.0.0.1")
    assert_delay("on loopback", min(times_ms(output)), 30)


def test_bash_completes_the_names_of_what_a_user_has(reader: Reader) -> None:
    reader.type(
        "netconfig client 443@192.0.2.7 OUT delay 1ms; netconfig profile add mine office.toml\n"
        "netconfig topology up Geant2012.gml --name geant"
    )
    typed = ["delete client 443@19", "run profile mi", "profile delete ", "topology exec g"]
    keys = "".join(f"netconfig {line}\t\x01echo got \n" for line in typed)
    (reader.home / "keys").write_text(f'eval "$(netconfig completion bash)"\n{keys}')
    output = reader.type("HISTFILE= INPUTRC=/dev/null setsid -w bash --norc -i <keys 2>/dev/null")
    assert re.findall("got netconfig (.*)", output) == [
        "delete client 443@192.0.2.7",
        "run profile mine",
        "profile delete mine",
        "topology exec geant",
    ]


def test_root_completes_a_slivers_links(site: Lab, reader: Reader) -> None:
    reader.type("netconfig client 443 OUT delay 1ms")
    assert site.node.run(f"netconfig completion -- --sliver {reader.user.uid} delete client ''") == "443\n"


def test_every_recipe_has_one_script_and_a_test() -> None:
    assert len(SCRIPTS) == len(list(blocks(RECIPES)))
    assert SCRIPTS.keys() - globals().keys() == set()


def test_compare_several_links(reader: Reader, recipe: str) -> None:
    reader.type(recipe)
    for profile, round_trip_ms in {"cable": 28, "lte": 70, "3g-fast": 150}.items():
        assert_at_least(profile, min(times_ms(reader.read(f"{profile}.txt"))), round_trip_ms)
        link = reader.report(f"{profile}.json")
        assert (link["round_trip_ns"], link["pipes"]["in"]["packets"]) == (round_trip_ms * 10**6, 3)


def test_discard_a_run_that_was_not_faithful(reader: Reader, recipe: str) -> None:
    output = reader.type(recipe)
    assert ("discard it" in output) == (reader.report("cable.json")["fidelity"] == "degraded"), output
    (reader.home / "experiment.sh").write_text("#!/bin/sh\n")
    assert "discard it: status 99" in reader.type(recipe)


def test_slow_a_server_on_this_machine(site: Lab, reader: Reader, recipe: str) -> None:
    reader.user.start(f"{SERVER} --bind 127.0.0.1 8000")
    wait_for_listener(site.node, 8000)
    output = reader.type(recipe)
    assert_at_least("connecting", 1000 * float(output.split()[0]), 50)
    assert "round trip  50 ms" in output


def test_put_your_server_behind_a_slow_line(site: Lab, reader: Reader, recipe: str) -> None:
    reader.type(recipe)
    assert_delays(udp_flow(site.peer.root, reader.user, NODE_V4, 8000), Delays(there=15, back=31))


def test_slow_everything_but_ssh_and_dns(site: Lab, reader: Reader, recipe: str) -> None:
    reader.type(recipe)
    assert_delays(udp_flow(reader.user, site.peer.root, PEER_V4, 7000), Delays(there=27, back=25))
    for port in (22, 53):
        assert_delays(udp_flow(reader.user, site.peer.root, PEER_V4, port), UNSHAPED)


def test_repeat_the_same_losses(reader: Reader, recipe: str) -> None:
    reader.type(recipe)
    first, second = (answered(reader.read(name))[:15] for name in ("first.txt", "second.txt"))
    assert first == second
    assert_between("probes sent for 15 replies", first[14], 17, 30)


def test_cut_the_link_for_a_moment(reader: Reader, recipe: str) -> None:
    replies = answered(reader.type(recipe))
    assert replies[0] == 1
    assert_between("probes lost before the last reply", replies[-1] - len(replies), 1, 5, 4)


def test_replay_a_recorded_link(reader: Reader, recipe: str) -> None:
    assert_at_least("round trip", min(times_ms(reader.type(recipe))), 40)
    pipes = json.loads(reader.type("netconfig report last --json"))["link"]["pipes"]
    assert (pipes["in"]["mean_rate_bps"], pipes["out"]["mean_rate_bps"]) == (9_000_000, 6_000_000)


def test_keep_a_netem_line_as_a_profile(reader: Reader, recipe: str) -> None:
    assert_at_least("round trip", min(times_ms(reader.type(recipe))), 30)
    pipes = json.loads(reader.type("netconfig report last --json"))["link"]["pipes"]
    assert {side: pipe["bandwidth_bps"] for side, pipe in pipes.items()} == {"out": 5_000_000}


def test_see_what_became_of_each_packet(reader: Reader, recipe: str) -> None:
    reader.type(recipe)
    fates = re.findall(rb"fate=([a-z]+)", (reader.home / "link.pcapng").read_bytes())
    assert (len(fates), set(fates)) == (12, {b"delivered", b"loss"})


def test_save_your_links_and_bring_them_back(reader: Reader, recipe: str) -> None:
    created = re.findall(r"(?:IN|OUT) +(bw .*)", reader.type(recipe))[:2]
    link = reader.user.link()
    assert [link["pipes"][side]["options"] for side in ("in", "out")] == created
    assert_between("days left", (link["expires"] - link["created"]) / 86400, 6.99, 7.01)


def test_set_limits_and_offer_a_profile(lab: Lab, administrator: Reader, recipe: str) -> None:
    administrator.type(recipe)
    long_link = "client 443 -t 2days profile campus"
    assert "bw 100Mbit/s delay 2ms" in lab.node.user(ALICE).netconfig(long_link).stdout
    assert lab.node.user(BOB).netconfig(long_link, check=False).returncode == 4


def test_find_and_stop_a_heavy_user(lab: Lab, administrator: Reader, recipe: str) -> None:
    alice = lab.node.user(ALICE)
    alice.netconfig("client 7000 OUT delay 30ms")
    flow = udp_flow(alice, lab.peer.root, PEER_V4, 7000)
    assert administrator.type(recipe).count("client 7000") >= 2
    assert_delays(flow, UNSHAPED)
    assert "please write to the operators" in alice.netconfig("client 80 profile 3g", check=False).stderr
    administrator.type("netconfig admin resume alice")
    assert_delays(flow, Delays(there=30, back=0))


def test_delay_the_whole_machine_toward_one_network(lab: Lab, administrator: Reader, recipe: str) -> None:
    administrator.type(recipe)
    for port, user in enumerate((lab.node.root, lab.node.user(ALICE)), 7001):
        flow = udp_flow(user, lab.peer.root, PEER_V4, port)
        assert_delays(flow, Delays(there=30, back=0))
    administrator.type("ipfw -f flush")
    assert_delays(flow, UNSHAPED)


def test_emulate_a_link_for_a_device_that_cannot_run_netconfig(lab: Lab, administrator: Reader, recipe: str) -> None:
    device, network = lab.add_host(), lab.add_host()
    for host, name, address in ((device, "eth1", "203.0.113.1"), (network, "eth2", "203.0.113.2")):
        join(lab.node, host, name)
        bring_up(lab.node, name)
        bring_up(host, name, address)
        wait_for_carrier(name, lab.node, host)
        lab.node.wait_until_attached(name)
    administrator.type(recipe)
    assert_delays(udp_flow(device.root, network.root, "203.0.113.2", 7000), Delays(there=20, back=20))
    assert "wire 1 config eth1 eth2" in (lab.node.state_dir / "engine/ipfw.rules").read_text()
