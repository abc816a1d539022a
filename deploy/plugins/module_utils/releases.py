"""Unpacks releases beside the one that runs, and clears old ones away."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
from collections.abc import Container
from pathlib import Path

from . import layout
from .command import NodeError, run

_PROFILE_SUFFIXES = (".toml", ".json", ".netem", ".airtime")


def stage(name: str, python: str) -> None:
    release = layout.RELEASES / name
    if (release / "complete").exists():
        return
    shutil.rmtree(release, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(dir=layout.HOME) as unpacked,
        tarfile.open(layout.INCOMING / f"python{python}.tar") as bundle,
    ):
        for member in bundle:
            if content := bundle.extractfile(member):
                Path(unpacked, Path(member.name).name).write_bytes(content.read())
        (pip,) = Path(unpacked).glob("pip-*.whl")
        wheels = sorted(set(Path(unpacked).iterdir()) - {pip})
        # Debian keeps ensurepip in a package of its own, so pip comes along and runs from its wheel.
        run(f"/usr/bin/python{python}", "-m", "venv", "--without-pip", release)
        run(
            release / "bin/python",
            pip / "pip",
            "--isolated",
            "install",
            "--no-index",
            "--no-deps",
            "--no-cache-dir",
            *wheels,
        )
    relabel([layout.HOME])
    # Or a power cut could leave a release that looks whole and is not.
    run("sync", "--file-system", release)
    layout.write(release / "complete", layout.file(""))


def check_settings(name: str, settings: dict[str, str], topology_key: str | None, changed: Container[Path]) -> None:
    """Have the release that is to run read the policy, before that is in place."""
    with tempfile.TemporaryDirectory(dir=layout.HOME) as directory:
        for path, text in settings.items():
            Path(directory, path).parent.mkdir(exist_ok=True)
            Path(directory, path).write_text(text, encoding="utf-8")
        # A profile may cite a table or a trace that was put there by hand.
        for file in layout.SETTINGS.glob("profiles/*"):
            twin = Path(directory, "profiles", file.name)
            if twin.parent.exists() and not (twin.exists() or file in changed or file.suffix in _PROFILE_SUFFIXES):
                twin.symlink_to(file)
        if topology_key:
            layout.write(Path(directory, layout.TOPOLOGY_KEY.name), layout.file(topology_key, 0o600))
        try:
            run(layout.RELEASES / name / "bin/netconfigd", "--check", "--config", f"{directory}/netconfigd.toml")
        except NodeError as error:
            raise NodeError(str(error).partition("failed: ")[2].replace(f"{directory}/", "") or str(error)) from None


def relabel(paths: list[Path]) -> None:
    """Give files their SELinux labels, without which systemd may not run what is in /opt."""
    existing = [path for path in paths if os.path.lexists(path)]
    if existing and Path("/sys/fs/selinux/enforce").exists():
        run("restorecon", "-R", *existing)


def prune() -> None:
    kept = {path.resolve() for path in (layout.CURRENT, layout.ENGINE, layout.PREVIOUS)}
    for directory in [layout.INCOMING, *layout.RELEASES.glob("*")]:
        if directory.resolve() not in kept and directory.exists():
            (directory / "complete").unlink(missing_ok=True)
            shutil.rmtree(directory)
