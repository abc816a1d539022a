"""`make install` and `make uninstall`, under a temporary PREFIX on a throw-away host that has no systemd."""

import re

import pytest

from scripts.build_share import COMPLETIONS
from tests.support.hosts import SYSTEM_PATH, read_line
from tests.support.installation import CHECKOUT, make_command
from tests.support.lab import ALICE, NODE_V4
from tests.support.node import stop
from tests.support.shaping import AT_CLIENT, LINK, assert_delays
from tests.support.traffic import udp_flow

UNITS = [f"lib/systemd/system/{unit.name}" for unit in sorted((CHECKOUT / "deploy/systemd").iterdir())]
INSTALLED = [
    "bin/netconfig",
    "sbin/netconfigd",
    "sbin/dummynetd",
    "sbin/ipfw",
    "sbin/dnctl",
    "lib/netconfig",
    "share/man/man8/ipfw.8",
    *UNITS,
]


@pytest.fixture
def machine(lab):
    """The peer, which unlike the node has none of the programs and no setting that points to them."""
    lab.peer.run("mount -t tmpfs tmpfs /var/lib")
    return lab.peer


@pytest.fixture
def prefix(machine):
    (machine.directory / "local/bin").mkdir(parents=True)
    (machine.directory / "local/bin/theirs").write_text("another program")
    machine.run(f"chmod -R a+rX {machine.directory}")
    return machine.directory / "local"


def make(machine, target, prefix, check=True):
    return machine.root.run(make_command(f"{target} PREFIX={prefix}"), check=check)


def contents(prefix):
    return {str(path.relative_to(prefix)): path.is_file() and path.read_bytes() for path in prefix.rglob("*")}


def test_without_systemd_it_says_what_to_run_and_that_works(lab, machine, prefix):
    before = contents(prefix)
    command = re.search(r"Start it as root.*: (.*)", make(machine, "install", prefix).stdout)[1]
    backend = machine.root.start(command)
    assert read_line(backend) == "ready"

    alice = machine.user(ALICE)
    alice.run(f"{prefix}/bin/netconfig client 7000 {LINK}")
    assert_delays(udp_flow(alice, lab.node.root, NODE_V4, 7000), AT_CLIENT)
    assert "7000" in machine.run(f"{prefix}/sbin/ipfw --slivers list")
    assert 'in = "delay 20ms"' in alice.run(f"{prefix}/bin/netconfig fit {machine.write('delays', '40ms')}").stdout
    assert "LINK OPTIONS" in alice.run("man netconfig", env={"PATH": f"{prefix}/bin:{SYSTEM_PATH}"}).stdout
    for program in (prefix / "sbin").iterdir():
        assert program.name in alice.run(f"cat {prefix}/share/man/man8/{program.name}.8").stdout.replace("\\-", "-")
    for shell, path in COMPLETIONS.items():
        script = alice.run(f"{prefix}/bin/netconfig completion {shell}").stdout
        assert alice.run(f"cat {prefix}/share/{path}").stdout == script

    assert alice.run(f"{prefix}/lib/netconfig/bin/python -c 'import netconfig, scipy; print(1)'").stdout == "1\n"
    units = " ".join(str(prefix / unit) for unit in UNITS)
    verified = machine.root.run(f"systemd-analyze verify --recursive-errors=no {units}")
    assert verified.stdout + verified.stderr == ""

    stop(backend)
    machine.run("rm -r /run/netconfig")
    refused = alice.run(f"{prefix}/bin/netconfig topology list", check=False)
    assert "libexec/netconfig shows that it was set up here" in refused.stderr

    (prefix / "sbin/ipfw").unlink()
    (prefix / "sbin/ipfw").write_text("the original")
    assert f"leaving {prefix}/sbin/ipfw" in make(machine, "uninstall", prefix).stderr
    assert contents(prefix) == before | {"sbin": False, "sbin/ipfw": b"the original"}
    assert machine.run("ls /var/lib/netconfig").strip(), "the database should have been kept"


@pytest.mark.parametrize("name", INSTALLED)
def test_anothers_file_is_neither_replaced_nor_removed(machine, prefix, name):
    (prefix / name).parent.mkdir(parents=True, exist_ok=True)
    (prefix / name).write_text("not ours")
    before = contents(prefix)
    refused = make(machine, "install", prefix, check=False)
    assert refused.returncode != 0
    assert f"{prefix / name} is not netconfig's" in refused.stderr
    assert "is not installed" in make(machine, "uninstall", prefix, check=False).stderr
    assert contents(prefix) == before


def test_a_prefix_that_users_cannot_reach_is_refused(machine, prefix):
    prefix.chmod(0o700)
    before = contents(prefix)
    refused = make(machine, "install", prefix, check=False)
    assert refused.returncode != 0
    assert "every user can reach" in refused.stderr
    assert contents(prefix) == before


def test_a_machine_on_which_the_engine_cannot_run_is_refused(machine, prefix):
    before = contents(prefix)
    machine.run("mount -t tmpfs tmpfs /dev/net")
    refused = make(machine, "install", prefix, check=False)
    assert refused.returncode != 0
    assert "cannot open /dev/net/tun" in refused.stderr
    assert contents(prefix) == before
