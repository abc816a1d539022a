"""Nodes that the first release installed, in either of its two ways, upgrade in place by any of today's three."""

import json

import pytest

from tests.support.bundles import BROKEN, built_deb, deb_with
from tests.support.fleet import CONTROLLER, running_fleet
from tests.support.installation import CHECKOUT, make_command
from tests.support.lab import ALICE
from tests.support.shaping import AT_CLIENT, LINK, assert_delays
from tests.support.traffic import udp_flow

pytestmark = pytest.mark.timeout(900)

FIRST_RELEASE = CHECKOUT / "build/first-release"
FILES = "find /opt /etc/systemd /usr/local /usr/lib/netconfig /run/netconfig -xdev 2>/dev/null | sort"
FILL = f"""set -e; cd /tmp
    printf 'in = "delay 9ms"' >mine.toml; printf '1\\n2\\n4\\n' >lte.down
    netconfig profile add mine mine.toml
    netconfig client udp/7000 {LINK}
    netconfig server 443 IN trace lte.down
    rm mine.toml lte.down"""
HEALTH = """python3 -c "import urllib.request as u; print(u.urlopen('http://{}/healthz').status)" """


def install_first_release(fleet, machine, way):
    """Gives the dashboard's address."""
    if way == "role":
        fleet.install_collection(FIRST_RELEASE)
        fleet.play("install")
        fleet.install_collection(CHECKOUT)
        return f"{machine.address}:8470"
    machine.run(make_command("install", FIRST_RELEASE))
    machine.run("systemctl enable --now /usr/local/lib/systemd/system/netconfig-web.service")
    return "127.0.0.1:8470"


def holdings(machine):
    links = json.loads(machine.run("/usr/local/bin/netconfig show --json", ALICE))["links"]
    return (
        [(link["selector"], link["expires"], link["pipes"]["in"]["delay_ns"]) for link in links],
        "9ms" in machine.run("netconfig profile show mine", ALICE),
        json.loads(machine.run("netconfig quota --json", ALICE))["sliver"]["limits"]["links"],
        machine.run("/usr/local/sbin/ipfw list"),
        machine.run("ls /var/lib/netconfig/traces"),
    )


@pytest.mark.parametrize("today", ["make", "role", "package"])
@pytest.mark.parametrize("first", ["make", "role"])
def test_links_data_paths_and_the_dashboard_stay(first, today, pytestconfig, tmp_path):
    with running_fleet(pytestconfig.getoption("suite"), 1) as fleet:
        (machine,) = fleet.machines
        bare = machine.run(FILES)
        fleet.variables["netconfig_policy"] = {"limits": {"links": 7}} if first == "role" else {}
        dashboard = install_first_release(fleet, machine, first)
        machine.run(FILL, ALICE)
        machine.run("ipfw add 100 count udp from any to any 9 && ipfw enable persist")
        flow = udp_flow(machine.alice, fleet.controller.root, CONTROLLER, 7000)
        before = holdings(machine)

        def assert_whole():
            assert holdings(machine) == before
            assert_delays(flow, AT_CLIENT)
            assert machine.run(HEALTH.format(dashboard)) == "200\n"

        if today == "package":
            broken = machine.put(deb_with(BROKEN, tmp_path / "broken", 0))
            said = machine.run(f"dpkg -i {broken} 2>&1", check=False)
            assert "The node is back as it was\n" in said, said
            machine.run("dpkg -P netconfig-emulator")
            assert_whole()
            machine.run(f"dpkg -i {built_deb()}")
        elif today == "make":
            machine.run(make_command("install"))
        else:
            fleet.play("install")
        assert_whole()
        assert machine.run("/usr/local/lib/netconfig/bin/python -c 'import netconfig.api.private; print(1)'") == "1\n"
        units = machine.run("systemctl show --value -p FragmentPath dummynetd netconfigd netconfig-web").split()
        assert {unit.rpartition("/lib/")[0] for unit in units} <= (
            {"", "/usr"} if today == "package" else {"/usr/local"}
        )
        assert machine.run("ls /var/lib/netconfig/before-upgrade") == "netconfig.db\n"

        machine.shut_down()
        machine.boot()
        machine.wait_until_up()
        assert_whole()

        if today == "role":
            fleet.play("uninstall")
        else:
            machine.run("dpkg -r netconfig-emulator" if today == "package" else make_command("uninstall"))
        assert machine.run(FILES) == bare
