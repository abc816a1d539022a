"""Sets releases up beside the one that runs, and clears old ones away."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import entries, layout
from .command import NodeError, run
from .layout import Layout

_PROFILE_SUFFIXES = (".toml", ".json", ".netem", ".airtime")
# What `scripts/build_bundle.py` starts each of our Python programs with.
_SHEBANG = b"#!/usr/bin/python3 -I\n"
_NOBODY = 65_534
# Compiling scipy takes minutes on a slow machine.
_COMPILE_SECONDS = 1200


@dataclass(frozen=True)
class Release:
    """A bundle's release, as it is to run on one Python. `source` is its directory, or a tar file of that."""

    name: str
    source: Path
    python: str
    has_tools: bool
    engine_sha256: str
    units: dict[str, str]
    apparmor_profile: str

    @classmethod
    def of_bundle(cls, description: dict[str, Any], source: Path, python: str, python_version: str) -> Release:
        fields = {name: description[name] for name in ("has_tools", "engine_sha256", "units", "apparmor_profile")}
        return cls(f"{description['release']}-python{python_version}", source, python, **fields)


def stage(node: Layout, release: Release) -> None:
    directory = node.releases / release.name
    if (directory / "complete").exists():
        return
    shutil.rmtree(directory, ignore_errors=True)
    if release.source.is_dir():
        shutil.copytree(release.source, directory, copy_function=shutil.copy)
    else:
        shutil.unpack_archive(release.source, directory)
    # Without tools of its own, the release uses the distribution's.
    run(release.python, "-m", "venv", "--without-pip", *["--system-site-packages"] * (not release.has_tools), directory)
    python = directory / "bin/python"
    # Our programs find their packages themselves, so they outlast an upgrade of Python. This is for other programs.
    for site in directory.glob("lib/python3*/site-packages"):
        (site / "netconfig.pth").write_text("../../packages\n")
    for program in (directory / "bin").iterdir():
        if not program.is_symlink() and (text := program.read_bytes()).startswith(_SHEBANG):
            program.write_bytes(text.replace(b"/usr/bin/python3", bytes(python), 1))
    # Users cannot write here, so what is not compiled now is compiled at every start. Half of scipy is its own tests.
    packages = directory / "lib/packages"
    run(python, "-I", "-m", "compileall", "-q", "-j0", "-x", "/packages/.*/tests/", packages, seconds=_COMPILE_SECONDS)
    relabel([node.home])
    _check_usable(directory)
    # Or a power cut could leave a release that looks whole and is not.
    run("sync", "--file-system", directory)
    entries.write(directory / "complete", entries.file(""))


def _check_usable(directory: Path) -> None:
    command = [f"{directory}/bin/netconfig", "--version"]
    try:
        subprocess.run(command, user=_NOBODY, group=_NOBODY, extra_groups=[], cwd="/", capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        advice = "pick a PREFIX and a PYTHON that every user can reach"
        raise NodeError(f"users cannot run {command[0]}, so nothing was changed: {advice}") from None


def check_settings(
    directory: Path, settings: dict[str, str], topology_key: str | None, changed: Container[Path]
) -> None:
    """Have the release that is to run read the policy, before that is in place."""
    with tempfile.TemporaryDirectory(dir=directory.parents[1]) as draft:
        for path, text in settings.items():
            Path(draft, path).parent.mkdir(exist_ok=True)
            Path(draft, path).write_text(text, encoding="utf-8")
        # A profile may cite a table or a trace that was put there by hand.
        for file in layout.SETTINGS.glob("profiles/*"):
            twin = Path(draft, "profiles", file.name)
            if twin.parent.exists() and not (twin.exists() or file in changed or file.suffix in _PROFILE_SUFFIXES):
                twin.symlink_to(file)
        if topology_key:
            entries.write(Path(draft, layout.TOPOLOGY_KEY.name), entries.file(topology_key, 0o600))
        try:
            run(directory / "bin/netconfigd", "--check", "--config", f"{draft}/netconfigd.toml")
        except NodeError as error:
            raise NodeError(str(error).partition("failed: ")[2].replace(f"{draft}/", "") or str(error)) from None


def check_engine(directory: Path) -> None:
    try:
        run(directory / "bin/dummynetd", "--check")
    except NodeError as error:
        reason = str(error).partition("failed: ")[2] or str(error)
        raise NodeError(f"the engine cannot run on this machine, so nothing was changed. {reason}") from None


def relabel(paths: list[Path]) -> None:
    """Give files their SELinux labels, without which systemd may not run what is in /opt."""
    existing = [path for path in paths if os.path.lexists(path)]
    if existing and Path("/sys/fs/selinux/enforce").exists():
        run("restorecon", "-R", *existing)


def prune(node: Layout) -> None:
    kept = {path.resolve() for path in (node.current, node.engine, node.previous)}
    for directory in [node.incoming, *node.releases.glob("*")]:
        if directory.resolve() not in kept and directory.exists():
            (directory / "complete").unlink(missing_ok=True)
            shutil.rmtree(directory)
    entries.remove_if_empty([node.releases, node.home])
