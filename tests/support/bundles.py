"""Other releases, made from the built wheel, for upgrades to go to."""

import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

from tests.support.installation import CHECKOUT

ENGINE = "netconfig_emulator-0.1.0.data/scripts/dummynetd"
LATER = {"netconfigd/store/migrations/900_later.sql": "CREATE TABLE later (n);"}
# It spoils the database, starts as if all were well, and shapes nothing.
BROKEN = {
    "netconfigd/store/migrations/900_one_way.sql": "CREATE TABLE later (n); UPDATE links SET selector = '1';",
    "netconfigd/engine/rules.py": "\n\ndef dispatch_commands(_):\n    return ['add 2000 allow ip from any to any']\n",
}


def unverifiable(engine: bytes) -> bytes:
    """An engine whose classifier every verifier refuses, since its licence no longer allows the helpers it calls."""
    assert b"Dual BSD/GPL" in engine
    return engine.replace(b"Dual BSD/GPL", b"Not licensed")


def wheel_with(additions: Mapping[str, str], directory: Path) -> Path:
    """Append to files of the wheel, or add new ones."""
    (built,) = CHECKOUT.glob("dist/netconfig_emulator-*.whl")
    directory.mkdir()
    with zipfile.ZipFile(built) as source, zipfile.ZipFile(directory / built.name, "w") as changed:
        for member in source.infolist():
            changed.writestr(member, source.read(member) + additions.get(member.filename, "").encode())
        for name in additions.keys() - source.namelist():
            changed.writestr(name, additions[name])
    return directory / built.name


def bundle_with(additions: Mapping[str, str], directory: Path) -> str:
    """Gives the directory of such a wheel's bundle, for the role."""
    wheel, script = wheel_with(additions, directory), CHECKOUT / "scripts/build_bundle.py"
    subprocess.run([sys.executable, "-B", script, "--packed", wheel, directory / "bundle"], check=True)
    return str(directory / "bundle")


def built_deb() -> Path:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    (package,) = CHECKOUT.glob(f"dist/netconfig-emulator_*_{architecture}.deb")
    return package


def deb_with(additions: Mapping[str, str], directory: Path, revision: int) -> Path:
    """Gives such a wheel's package. Revisions from 100,000 on are later than the built one."""
    options = [str(wheel_with(additions, directory)), str(directory), f"--revision={revision}", "--formats=deb"]
    subprocess.run([sys.executable, "-B", "-m", "scripts.build_packages", *options], cwd=CHECKOUT, check=True)
    (package,) = directory.glob("*.deb")
    return package
