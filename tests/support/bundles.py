"""Other releases, made from the built wheel, for upgrades to go to."""

import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

from tests.support.installation import CHECKOUT

ENGINE = "netconfig_emulator-0.1.0.data/scripts/dummynetd"


def unverifiable(engine: bytes) -> bytes:
    """An engine whose classifier every verifier refuses, since its licence no longer allows the helpers it calls."""
    assert b"Dual BSD/GPL" in engine
    return engine.replace(b"Dual BSD/GPL", b"Not licensed")


def bundle_with(additions: Mapping[str, str], directory: Path, python: str) -> str:
    """Append to files of the wheel, or add new ones. Gives the bundle's directory."""
    (built,) = CHECKOUT.glob("dist/netconfig_emulator-*.whl")
    directory.mkdir()
    with zipfile.ZipFile(built) as source, zipfile.ZipFile(directory / built.name, "w") as changed:
        for member in source.infolist():
            changed.writestr(member, source.read(member) + additions.get(member.filename, "").encode())
        for name in additions.keys() - source.namelist():
            changed.writestr(name, additions[name])
    script = CHECKOUT / "scripts/build_bundle.py"
    subprocess.run([sys.executable, "-B", script, directory / built.name, directory, "--pythons", python], check=True)
    return str(directory)
