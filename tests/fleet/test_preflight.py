"""The preflight's choice of Python, on nodes that are made to look like other distributions."""

import json

import pytest

from tests.support.fleet import running_fleet
from tests.support.installation import CHECKOUT

pytestmark = pytest.mark.timeout(300)

SCRIPT = (CHECKOUT / "deploy/roles/netconfig/files/preflight.sh").read_text()
OLD_PYTHON = "rm /usr/bin/python3*; echo 'echo 3.9' >/usr/bin/python3; chmod +x /usr/bin/python3"
WITHOUT_VXLAN = "gzip() { echo CONFIG_NET_XGRESS=y; }"
DNF = """echo '[ "$3" = python3.11 ] || [ "$3" = python3.12 ]' >/usr/bin/dnf; chmod +x /usr/bin/dnf"""


def test_it_takes_the_default_python_or_a_newer_package_and_names_every_lack(pytestconfig):
    with running_fleet(pytestconfig.getoption("suite"), 1) as fleet:
        (machine,) = fleet.machines

        def look(change, architecture="$(uname -m)", glibc="2.28", flag=""):
            found = machine.run(f"{change}\nset -- {flag} {architecture} {glibc} 3.10 3.11 3.12 3.13\n{SCRIPT}")
            return tuple(map(json.loads(found).get, ("python", "install", "lacks")))

        own = fleet.python
        assert look("") == (own, "", [])
        assert [lack.split()[0] for lack in look("", "sparc", "2.99")[2]] == ["the", "glibc"]
        assert look(WITHOUT_VXLAN) == look("", flag="--vxlan") == (own, "", [])
        assert [lack.split()[0] for lack in look(WITHOUT_VXLAN, flag="--vxlan")[2]] == ["VXLAN"]
        python, install, lacks = look("rm /usr/bin/python3*")
        assert (python, install.endswith("install -y -qq python3"), lacks) == (own, True, [])
        assert look(OLD_PYTHON)[2] == ["one of the Pythons 3.10 3.11 3.12 3.13 (it has 3.9)"]
        assert look(DNF) == ("3.12", "dnf --assumeyes install python3.12", [])
