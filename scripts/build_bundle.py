"""Packs the wheel with its dependencies, once for each Python, so that a node needs no compiler and no index."""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
GLIBC = (2, 28)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("wheel", type=Path)
    parser.add_argument("into", type=Path)
    parser.add_argument("--pythons", nargs="+", default=PYTHONS)
    arguments = parser.parse_args()
    wheel, architecture = arguments.wheel, arguments.wheel.stem.partition("-linux_")[2]

    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in sorted(archive.namelist())}
    programs = {Path(name).name: content for name, content in files.items() if content.startswith(b"\x7fELF")}
    needed = max((2, int(minor)) for each in programs.values() for minor in re.findall(rb"GLIBC_2\.(\d+)", each))
    if needed > GLIBC:
        sys.exit(
            f"{wheel} needs glibc {needed[0]}.{needed[1]}, which is too new for a fleet: build it with 'make wheel'"
        )

    # By content, since a wheel that is built again has new dates, and must not count as an upgrade.
    digest = hashlib.sha256((CHECKOUT / "requirements/runtime.txt").read_bytes())
    for name, content in files.items():
        digest.update(name.encode() + hashlib.sha256(content).digest())
    description = {
        "release": f"{wheel.name.split('-')[1]}-{digest.hexdigest()[:12]}",
        "engine_sha256": hashlib.sha256(programs["dummynetd"]).hexdigest(),
        "architecture": architecture,
        "glibc": ".".join(map(str, GLIBC)),
        "pythons": arguments.pythons,
    }
    arguments.into.mkdir(parents=True, exist_ok=True)
    for python in arguments.pythons:
        with tarfile.open(arguments.into / f"python{python}.tar", "w") as bundle:
            for file in (wheel, *dependencies(python, architecture)):
                bundle.add(file, file.name)
    # The preflight runs it before anything is on the node.
    (arguments.into / "dummynetd").write_bytes(programs["dummynetd"])
    (arguments.into / "bundle.json").write_text(json.dumps(description, indent=2) + "\n")


def dependencies(python: str, architecture: str) -> list[Path]:
    """pip would judge the lock file's markers by its own Python, so they are judged here."""
    entries = [*locked("runtime.txt"), *(entry for entry in locked("dev.txt") if entry.startswith("pip=="))]
    setting = {"python_version": python, "python_full_version": f"{python}.0"}
    wanted = ""
    for entry in entries:
        name, _, hashes = entry.partition("--hash")
        requirement = Requirement(name.strip())
        if not requirement.marker or requirement.marker.evaluate(setting):
            wanted += f"{requirement.name}{requirement.specifier} --hash{hashes}\n"
    cache = (
        CHECKOUT / "build/node-wheels" / f"{python}-{architecture}-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    )
    if not cache.is_dir():
        draft = cache.with_name(f"{cache.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        (draft / "wanted.txt").write_text(wanted)
        platforms = (f"--platform=manylinux{tag}_{architecture}" for tag in ("2014", "_2_17", "_2_28"))
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", *platforms]
        subprocess.run([*download, f"--python-version={python}", f"-r{draft}/wanted.txt", f"-d{draft}"], check=True)
        draft.rename(cache)
    return sorted(cache.glob("*.whl"))


def locked(name: str) -> list[str]:
    lines = (CHECKOUT / "requirements" / name).read_text().replace("\\\n", " ").splitlines()
    return [line for line in lines if line[:1].isalnum()]


if __name__ == "__main__":
    main()
