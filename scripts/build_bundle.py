"""Turns the wheel into a bundle: a release with its dependencies, which a node sets up with no compiler and no index.

The role, the packages and `make install` all install a bundle. Its dependencies are pure Python, so one bundle serves
every Python from 3.10 on.
"""

import argparse
import configparser
import hashlib
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
GLIBC = (2, 28)

# The installer puts the release's own Python in the first line.
_LAUNCHER = """\
#!/usr/bin/python3 -I
import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), "lib", "packages"))
from {module} import {function}

sys.exit({function}())
"""
# It is a program of its own only so that the AppArmor profile can name it.
_KEEPER = {"netconfig-keeper": "netconfig.topology.keeper:main"}
_PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("wheel", type=Path)
    parser.add_argument("into", type=Path)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--packed", action="store_true", help="as one tar file, for the role to copy")
    form.add_argument("--with-tools", action="store_true", help="with the extra 'tools', for this Python alone")
    arguments = parser.parse_args()

    shutil.rmtree(arguments.into, ignore_errors=True)
    release = arguments.into / "release"
    build(arguments.wheel, arguments.into, with_tools=arguments.with_tools)
    if arguments.packed:
        # The preflight runs it before anything is on the node.
        shutil.copy(release / "bin/dummynetd", arguments.into)
        tar = ["tar", "--create", "--gzip", "--owner=root", "--group=root", f"--file={arguments.into}/release.tar.gz"]
        subprocess.run([*tar, f"--directory={release}", "."], check=True)
        shutil.rmtree(release)


def build(wheel: Path, into: Path, *, with_tools: bool = False) -> None:
    """Write `release/` and its description, `bundle.json`."""
    release = into / "release"
    _unpack(wheel, release)
    _write_launchers(release)
    _check_glibc(wheel, release)
    digest = hashlib.sha256()
    # By content, since a wheel that is built again has new dates, and must not count as an upgrade.
    for path in sorted(filter(Path.is_file, release.rglob("*"))):
        digest.update(bytes(path.relative_to(release)) + hashlib.sha256(path.read_bytes()).digest())
    digest.update((CHECKOUT / "requirements" / ("tools.txt" if with_tools else "runtime.txt")).read_bytes())
    if with_tools:
        digest.update(sys.base_prefix.encode())
        _add_tools(release)
    else:
        for dependency in _portable_dependencies():
            _unpack(dependency, release)
    for path in [into, *into.rglob("*")]:
        is_program = path.parent in (release / "bin", release / "share/netconfig/mahimahi")
        path.chmod(0o755 if path.is_dir() or is_program else 0o644)
    description = {
        "release": f"{wheel.name.split('-')[1]}-{digest.hexdigest()[:12]}",
        "engine_sha256": hashlib.sha256((release / "bin/dummynetd").read_bytes()).hexdigest(),
        "architecture": wheel.stem.partition("-linux_")[2],
        "glibc": ".".join(map(str, GLIBC)),
        "pythons": PYTHONS,
        "has_tools": with_tools,
        "units": {unit.name: unit.read_text() for unit in sorted((CHECKOUT / "deploy/systemd").iterdir())},
        "apparmor_profile": (CHECKOUT / "deploy/apparmor/netconfig").read_text(),
    }
    (into / "bundle.json").write_text(json.dumps(description, indent=2) + "\n")


def _unpack(wheel: Path, release: Path) -> None:
    """Compiled extensions are left out. They only speed up modules that also have Python code."""
    with zipfile.ZipFile(wheel) as archive:
        for name in (name for name in archive.namelist() if not name.endswith(("/", ".so", ".c", "/RECORD", "/WHEEL"))):
            special = re.fullmatch(r"[^/]+\.data/(scripts|data)/(.+)", name)
            place = {"scripts": "bin", "data": "."}[special[1]] if special else "lib/packages"
            path = release / place / (special[2] if special else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.read(name))


def _write_launchers(release: Path) -> None:
    entry_points = configparser.ConfigParser()
    entry_points.read(release.glob("lib/packages/*.dist-info/entry_points.txt"))
    for name, target in {**entry_points["console_scripts"], **_KEEPER}.items():
        module, function = target.split(":")
        (release / "bin" / name).write_text(_LAUNCHER.format(module=module, function=function))


def _check_glibc(wheel: Path, release: Path) -> None:
    programs = b"".join(path.read_bytes() for path in (release / "bin").iterdir())
    needed = max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", programs))
    if needed > GLIBC[1]:
        sys.exit(f"{wheel} needs glibc 2.{needed}, which is too new for other machines: build it with 'make wheel'")


def _add_tools(release: Path) -> None:
    packages = release / "lib/packages"
    source = ["--no-index", "--find-links", f"{CHECKOUT}/.venv/wheels", "-r", f"{CHECKOUT}/requirements/tools.txt"]
    options = ["--no-cache-dir", "--no-compile", "--root-user-action=ignore", "--target", str(packages)]
    subprocess.run([*_PIP, "install", *options, *source], check=True)
    shutil.rmtree(packages / "bin", ignore_errors=True)


def _portable_dependencies() -> list[Path]:
    """Fetch those of the oldest Python. pip would judge the lock file's markers by its own, so they are judged here."""
    oldest = {"python_version": PYTHONS[0], "python_full_version": f"{PYTHONS[0]}.0"}
    wanted = ""
    for entry in (CHECKOUT / "requirements/runtime.txt").read_text().replace("\\\n", " ").splitlines():
        name, _, hashes = entry.partition("--hash")
        requirement = Requirement(name.strip()) if entry[:1].isalnum() else None
        if requirement and (not requirement.marker or requirement.marker.evaluate(oldest)):
            wanted += f"{requirement.name}{requirement.specifier} --hash{hashes}\n"
    cache = CHECKOUT / "build/node-wheels" / hashlib.sha256(wanted.encode()).hexdigest()[:12]
    if not cache.is_dir():
        draft = cache.with_name(f"{cache.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        (draft / "wanted.txt").write_text(wanted)
        platforms = (f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_17", "_2_28"))
        download = [*_PIP, "download", "--no-deps", "--only-binary=:all:", f"--python-version={PYTHONS[0]}", *platforms]
        subprocess.run([*download, f"-r{draft}/wanted.txt", f"-d{draft}"], check=True)
        draft.rename(cache)
    return sorted(cache.glob("*.whl"))


if __name__ == "__main__":
    main()
