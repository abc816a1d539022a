"""The installer as a program, for `make install` and for the packages' scripts."""

from __future__ import annotations

import argparse
import json
import re
import sys
from pathlib import Path

from . import installer, layout, services, switch
from .command import NodeError
from .layout import Layout
from .manifest import Manifest
from .releases import Release

# Nobody may be there to try again later. Experiments that go on past this see a gap, and say so.
_WAIT_FOR_RUNS_SECONDS = 60


def main() -> int:
    parser = argparse.ArgumentParser(prog="netconfig-setup", description="Installs netconfig's service, or removes it.")
    parser.add_argument("action", choices=["install", "uninstall"])
    parser.add_argument("--bundle", type=Path, default=layout.PACKAGE, help="what to install (default: %(default)s)")
    parser.add_argument("--prefix", help="for an installation that is not the package's")
    arguments = parser.parse_args()
    try:
        node = _layout(arguments.prefix)
        installer.claim(node)
        print(_install(node, arguments.bundle) if arguments.action == "install" else _uninstall(node))
    except (NodeError, OSError) as error:
        _warn(str(error))
        return 1
    except KeyboardInterrupt:
        _warn("interrupted: run it again")
        return 1
    return 0


def _warn(message: str) -> None:
    print(f"netconfig: {message}", file=sys.stderr)


def _layout(prefix: str | None) -> Layout:
    if prefix is None:
        return Layout(is_packaged=True)
    if not re.fullmatch("/[A-Za-z0-9/._+-]*", prefix):
        raise NodeError(f"PREFIX must be an absolute path of letters, digits and ._+-, not {prefix!r}")
    return Layout(Path(prefix))


def _install(node: Layout, bundle: Path) -> str:
    description = json.loads((bundle / "bundle.json").read_text())
    release = Release.of_bundle(description, bundle / "release", sys.executable, "{}.{}".format(*sys.version_info))
    # The kernel under which an image is built says nothing of the one that it will boot.
    checks_engine = services.has_systemd() or not node.is_packaged
    manner = installer.Manner(_warn, _WAIT_FOR_RUNS_SECONDS, interrupt_runs=True, checks_engine=checks_engine)
    plan, _ = installer.install(node, release, None, manner)
    prefix = Path("/usr") if node.is_packaged else node.prefix
    if not services.has_systemd():
        return (
            f"netconfig is installed in {prefix}. This machine does not run systemd, so nothing was started.\n"
            f"Start it as root, now and at each boot, with: {prefix}/sbin/netconfigd"
        )
    if layout.BACKEND_UNIT not in plan.running:
        return f"netconfig is installed in {prefix}. Its service is disabled, so nothing was started."
    dashboard = "" if layout.WEB_UNIT in plan.running else "\nFor the dashboard: systemctl enable --now netconfig-web"
    advice = "As any user, try: netconfig doctor, then man netconfig"
    return f"netconfig is installed in {prefix} and running. {advice}{dashboard}"


def _uninstall(node: Layout) -> str:
    manifest = Manifest.read(node)
    # The package's own installation may have failed and gone back, or the role may have taken over since.
    if node.is_packaged and not manifest.is_packaged:
        return "netconfig's package has no service of its own here, so any other stays as it is."
    if not node.is_packaged:
        if not manifest.paths:
            raise NodeError(f"netconfig is not installed in {node.prefix}. If it is elsewhere, give that PREFIX")
        switch.check_not_packaged(node)
    for path in switch.remove(node, keeps_settings=True, purge=False):
        _warn(f"leaving {path}, which is not netconfig's")
    if services.has_foreign_backend():
        _warn("a netconfigd that was started by hand is still running: stop it with SIGTERM")
    return f"netconfig is removed. Its links and audit log stay in {layout.STATE} until you delete that."


if __name__ == "__main__":
    sys.exit(main())
