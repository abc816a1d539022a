"""What the .deb and the .rpm hold. tests/fleet and tests/system install the .deb. Nothing here can install the .rpm."""

import platform
import re
import subprocess

import pytest

from tests.support.bundles import built_deb
from tests.support.installation import CHECKOUT


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def rpm():
    (package,) = CHECKOUT.glob(f"dist/netconfig-emulator-*.{platform.machine()}.rpm")
    return package


def test_rpmlint_finds_nothing_that_is_not_explained(rpm):
    command = ["rpmlint", "--strict", "--config", CHECKOUT / "deploy/packages/rpmlint.toml", rpm]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "1 packages and 0 specfiles checked; 0 errors, 0 warnings" in result.stdout


def test_both_hold_the_same_files_with_the_units_and_the_apparmor_profile(rpm):
    listed = output_of("rpm", "--query", "--package", "--queryformat", "[%{FILEMODES:perms} %{FILENAMES}\n]", rpm)
    in_rpm = {(mode, path) for mode, path in map(str.split, listed.splitlines()) if mode[0] != "d"}
    rows = map(str.split, output_of("dpkg-deb", "--contents", built_deb()).splitlines())
    in_deb = {(row[0], row[5][1:].replace("vendor-completions", "site-functions")) for row in rows if row[0][0] != "d"}
    assert in_deb == in_rpm
    wanted = [f"/usr/lib/systemd/system/{unit.name}" for unit in (CHECKOUT / "deploy/systemd").iterdir()]
    wanted += ["/usr/bin/netconfig", "/usr/share/apparmor/extra-profiles/netconfig"]
    programs = [path.rpartition("/")[2] for _, path in in_rpm if path.startswith("/usr/sbin/")]
    wanted += ["/usr/share/man/man1/netconfig.1.gz", *(f"/usr/share/man/man8/{name}.8.gz" for name in programs)]
    assert set(wanted) <= {path for _, path in in_rpm}


def test_the_rpm_runs_the_installer_after_a_transaction_and_before_its_last_version_goes(rpm, tmp_path):
    (tmp_path / "setup").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "setup").chmod(0o755)

    def calls(scriptlet, versions_left):
        script = output_of("rpm", "--query", "--package", "--queryformat", f"%{{{scriptlet}}}", rpm)
        return output_of("sh", "-c", script.replace("/usr/lib/netconfig", str(tmp_path)), "sh", versions_left)

    assert [calls("POSTTRANS", "1"), calls("PREUN", "1"), calls("PREUN", "0")] == ["install\n", "", "uninstall\n"]


def test_they_need_only_python_and_the_c_library_and_recommend_the_tools(rpm):
    needs = output_of("rpm", "--query", "--package", "--requires", rpm)
    needs += output_of("dpkg-deb", "--field", built_deb(), "Depends").replace(", ", "\n")
    assert [need for need in needs.splitlines() if not re.match(r"\(?python3|libc|/bin/sh|rpmlib", need)] == []
    for recommended in (
        output_of("rpm", "--query", "--package", "--recommends", rpm),
        output_of("dpkg-deb", "--field", built_deb(), "Recommends"),
    ):
        assert all(f"python3-{name}" in recommended for name in ("numpy", "scipy", "matplotlib", "networkx"))
