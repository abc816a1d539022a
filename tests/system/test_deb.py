"""The life of the package on a whole Debian system. Booting is slow, so each test goes on from the last."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import visiting
from tests.support.bundles import ENGINE, LATER, built_deb, deb_with
from tests.support.checks import assert_between
from tests.support.lab import PEER_V4
from tests.support.system import running_system
from tests.support.traffic import wait_for_listener

pytestmark = pytest.mark.timeout(1800)

APT = "DEBIAN_FRONTEND=noninteractive apt-get -y -qq"
FILES = "find /opt /etc /usr/local /usr/lib/netconfig* /usr/bin /usr/sbin /var/lib/netconfig* /run/netconfig* | sort"
PING = "ping -q -c 5 -i 0.2"
DELAY_MS = 100
LINK = f"IN delay {DELAY_MS // 2}ms OUT delay {DELAY_MS // 2}ms"


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def system(request):
    with running_system(request.param) as running:
        running.suite = request.param
        running.bare = running.attempt(FILES).stdout
        yield running


def assert_round_trip(output, expected_ms):
    assert_between("ping, ms", float(re.search(r"= ([\d.]+)/", output)[1]), expected_ms, expected_ms + DELAY_MS / 4)


def assert_only_alice_is_shaped(system):
    assert_round_trip(system.run(f"{PING} {PEER_V4}", "alice"), DELAY_MS)
    assert_round_trip(system.run(f"{PING} {PEER_V4}", "bob"), 0)


def test_the_unpacked_package_works_with_no_service_also_under_real_sudo(system):
    system.run(f"dpkg-deb --extract {system.put(built_deb())} unpacked", "alice")
    netconfig = "unpacked/usr/lib/netconfig/release/bin/netconfig"
    served = f"{netconfig} run {LINK} --server 'python3 -m http.server' -- {PING} server"
    assert_round_trip(system.run(served, "alice"), DELAY_MS)
    output = system.run(f"sudo {netconfig} run {LINK} -- sh -c 'whoami; echo $HOME; {PING} {PEER_V4}'", "alice")
    assert output.startswith("alice\n/home/alice\n")
    assert_round_trip(output, DELAY_MS)
    assert (
        system.attempt("ls -d /tmp/netconfig* /run/netconfig* /sys/class/net/dummynet0; pgrep netconfig").stdout == ""
    )


def test_it_installs_and_shapes_one_users_traffic_on_the_nic(system, note):
    assert "installed in /usr and running" in system.run(f"{APT} install {system.put(built_deb())}")
    system.run(f"netconfig client any@{PEER_V4} {LINK}", "alice")
    assert_only_alice_is_shaped(system)
    assert json.loads(system.run("netconfig doctor --json", "bob"))["healthy"]
    assert "LINK OPTIONS" in system.run("man netconfig", "bob")
    note(" ".join(system.run("cat /etc/debian_version; uname -r; python3 -V; systemctl --version | head -1").split()))


def test_it_fits_plots_and_reads_maps_with_the_distributions_libraries(system):
    script = f"""set -e
        netconfig run OUT delay 30ms jitter 5ms -- ping -c 100 -i 0.05 {PEER_V4} >ping.txt
        netconfig fit ping.txt
        netconfig plot ping.txt -o ping.png
        echo 'graph [ node [ id 0 label "a" ] node [ id 1 label "b" ] edge [ source 0 target 1 ] ]' >pair.gml
        netconfig topology convert pair.gml -o pair.toml
        head -c 4 ping.png | tail -c 3"""
    output = system.run(script, "bob")
    assert (bool(re.search(r'out = ".*delay', output)), output.endswith("PNG")) == (True, True), output


def test_the_keeper_has_its_apparmor_profile_where_apparmor_knows_user_namespaces(system):
    labels = "cat /proc/self/attr/current /proc/$(pgrep -o -f '^/opt.*netconfig-keeper')/attr/current"
    system.run("netconfig topology generate star --hosts 2 | netconfig topology up - --name star", "bob")
    found = system.run(f'netconfig topology exec star h1 -- sh -c "{labels}"; netconfig topology down star >&2', "bob")
    keepers = "unconfined" if system.suite == "bookworm" else "netconfig-keeper (unconfined)"
    assert found.splitlines() == ["unconfined", keepers]


def test_a_user_logs_in_to_the_dashboard(system):
    system.run("systemctl enable --now netconfig-web")
    system.peer.root.start(system.ssh("alice", "-N", "-L", "8470:127.0.0.1:8470"))
    wait_for_listener(system.peer, 8470)
    with visiting(system.peer) as visit:
        page = visit(re.search(r"http://\S+", system.run("netconfig login", "alice"))[0])
        expect(page.get_by_text(f"any@{PEER_V4}").first).to_be_visible(timeout=60_000)


def test_the_links_and_the_dashboard_are_there_after_a_reboot(system):
    system.reboot()
    assert_only_alice_is_shaped(system)
    assert system.run("systemctl is-active netconfig-web") == "active\n"


def test_it_upgrades_and_runs_where_no_network_namespace_may_be_made(system, tmp_path):
    system.run("sysctl user.max_net_namespaces=0")
    assert system.attempt("unshare --net true").returncode != 0
    state = "readlink /opt/netconfig/engine; systemctl show --value -p MainPID dummynetd netconfigd netconfig-web"
    before = system.run(state).split()
    system.run(f"{APT} install {system.put(deb_with(LATER | {ENGINE: chr(0)}, tmp_path / 'later', 100_000))}")
    assert not set(before) & set(system.run(state).split())
    assert_only_alice_is_shaped(system)
    assert_round_trip(system.run(f"netconfig run {LINK} -- {PING} {PEER_V4}", "bob"), DELAY_MS)


def test_a_purge_leaves_nothing(system):
    system.run(f"{APT} purge netconfig-emulator")
    assert system.attempt(FILES).stdout == system.bare
    assert_round_trip(system.run(f"{PING} {PEER_V4}", "alice"), 0)
    assert system.run("systemctl list-units --all --plain --no-legend 'netconfig*' 'dummynet*'") == ""
    assert "netconfig" not in system.run("cat /sys/kernel/security/apparmor/profiles")
