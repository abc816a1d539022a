"""The .deb on a node that runs systemd, and how it gets on with the role. Each test goes on from the last."""

import pytest

from tests.support.bundles import BROKEN, LATER, built_deb, bundle_with, deb_with
from tests.support.fleet import CONTROLLER, running_fleet
from tests.support.installation import make_command
from tests.support.lab import ALICE
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays
from tests.support.stream import streaming
from tests.support.traffic import udp_flow

pytestmark = pytest.mark.timeout(300)

FILES = "find /opt /etc/systemd /etc/netconfigd /usr/local /usr/lib/netconfig /{var/lib,run}/netconfig 2>&1 | sort"
STATES = "systemctl is-enabled dummynetd netconfigd netconfig-web; systemctl is-active dummynetd netconfigd"


@pytest.fixture(scope="module")
def fleet(pytestconfig):
    with running_fleet(pytestconfig.getoption("suite"), 1) as made:
        made.bare = made.machines[0].run(f"bash -c '{FILES}'")
        yield made


@pytest.fixture(scope="module")
def machine(fleet):
    return fleet.machines[0]


@pytest.fixture(scope="module")
def flow(fleet, machine):
    return udp_flow(machine.alice, fleet.controller.root, CONTROLLER, 7000)


def test_it_installs_offline_and_starts_all_but_the_dashboard(machine, flow):
    machine.run(f"dpkg -i {built_deb()}")
    machine.run(f"/usr/bin/netconfig client udp/7000 {LINK}", ALICE)
    assert_delays(flow, AT_CLIENT)
    assert machine.run(STATES).split() == ["enabled", "enabled", "disabled", "active", "active"]
    assert machine.run("find /usr/local -name '*netconfig*'") == ""
    assert "python3-numpy" in machine.run("netconfig fit /dev/null 2>&1", ALICE, check=False)


def test_a_broken_package_goes_back_and_a_good_one_disturbs_no_traffic(machine, flow, tmp_path):
    broken = machine.put(deb_with(BROKEN, tmp_path / "broken", 100_000))
    assert "back as it was" in machine.run(f"dpkg -i {broken} 2>&1 || true")
    assert_delays(flow, AT_CLIENT)
    later, before = machine.put(deb_with(LATER, tmp_path / "later", 100_001)), machine.run("ls /opt/netconfig/releases")
    with streaming(flow, interval_ms=20) as stream:
        machine.run(f"dpkg -i {later}")
    stream.assert_undisturbed(AT_CLIENT)
    assert machine.run("basename $(readlink /opt/netconfig/previous)") == before


def test_an_upgrade_leaves_a_disabled_service_off_and_users_are_told_that_it_is_down(machine):
    machine.run("systemctl disable --now netconfigd dummynetd")
    assert "nothing was started" in machine.run("dpkg-reconfigure netconfig-emulator")
    assert machine.run(STATES, check=False).split() == 3 * ["disabled"] + 2 * ["inactive"]
    assert "shows that it was set up here" in machine.run("netconfig topology list 2>&1", ALICE, check=False)


def test_the_role_and_the_package_take_over_from_each_other_and_keep_the_settings(fleet, machine, flow, tmp_path):
    bundle = bundle_with(LATER, tmp_path / "later")
    fleet.play("install", netconfig_bundle=bundle, netconfig_policy={"limits": {"links": 7}})
    assert "installed as a package" in machine.run(f"{make_command('uninstall')} 2>&1", check=False)
    machine.run("dpkg-reconfigure netconfig-emulator")
    assert_delays(flow, AT_CLIENT)
    assert "links = 7" in machine.run("cat /etc/netconfigd/netconfigd.toml")
    assert "0.0.0.0:8470" in machine.run("ss -Hltn")
    assert "/usr/local" not in machine.run("systemctl show -p FragmentPath dummynetd netconfigd netconfig-web")


def test_a_second_prefix_is_refused(machine):
    refusal = machine.run(f"{make_command('install PREFIX=/srv/other')} 2>&1; ls /srv", check=False)
    assert "installed under /opt/netconfig, so nothing was changed" in refusal
    assert not refusal.endswith("other\n")


def test_removing_keeps_the_data_and_a_purge_leaves_nothing(fleet, machine, flow):
    machine.run("dpkg -r netconfig-emulator")
    assert_delays(flow, UNSHAPED)
    machine.run("ls /var/lib/netconfig/netconfig.db /etc/netconfigd/netconfigd.toml")
    machine.run("dpkg -P netconfig-emulator")
    assert machine.run(f"bash -c '{FILES}'") == fleet.bare
