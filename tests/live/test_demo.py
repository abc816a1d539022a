"""`make demo` shows what it promises, and leaves nothing behind."""

import re
from contextlib import closing

from tests.support.checks import assert_delay, assert_timing
from tests.support.hosts import Host
from tests.support.installation import make_command
from tests.support.lab import ALICE, BOB, CAROL

KBPS = {"kbit/s": 1, "Mbit/s": 1e3, "Gbit/s": 1e6, "ms": 1}


def figures(output, uid):
    (row,) = re.findall(rf"^{uid} .*", output, re.MULTILINE)
    return [float(number) * KBPS[unit] for number, unit in re.findall(r"([\d.]+) (ms|.bit/s)", row)]


def test_the_demo():
    with closing(Host()) as machine:

        def state():
            return machine.run("ip -brief link", f"find /run {machine.directory}", "findmnt --raw").splitlines()

        before = state()
        # In a process namespace of its own, all that `ps` lists beside itself is the demo's.
        script = f"{make_command('demo')} && echo left: && exec ps -e -o comm="
        output = machine.root.run(
            ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script],
            env={"TMPDIR": str(machine.directory)},
        ).stdout
        print(output)
        assert state() == before
        assert output.split("left:")[1].split() == ["ps"]

    for uid, link in [(ALICE, [300, 1600, 768]), (BOB, [50, 1500, 384])]:
        asked, (round_trip, down, up) = figures(output, uid)[0:6:2], figures(output, uid)[1:6:2]
        assert asked == link
        assert_delay(f"round trip of uid {uid}", round_trip, link[0])
        assert_timing(f"down of uid {uid}, kbit/s", down, 0.85 * link[1], link[1])
        assert_timing(f"up of uid {uid}, kbit/s", up, 0.85 * link[2], link[2])
    round_trip, down, up = figures(output, CAROL)
    assert_delay("round trip without a link", round_trip, 0)
    assert min(down, up) > 10 * 1600, "the user without a link was held to one"
