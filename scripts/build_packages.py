"""Builds the .deb and the .rpm of a wheel, with dpkg-deb and rpmbuild. Both hold the same files."""

import argparse
import gzip
import shutil
import string
import subprocess
import tempfile
import time
from pathlib import Path

from deploy.plugins.module_utils import layout
from scripts import build_bundle

CHECKOUT = Path(__file__).resolve().parents[1]
SOURCES = CHECKOUT / "deploy/packages"

_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("wheel", type=Path)
    parser.add_argument("into", type=Path)
    parser.add_argument("--revision", help="orders packages of one version (default: the number of git's commits)")
    parser.add_argument("--formats", nargs="+", choices=["deb", "rpm"], default=["deb", "rpm"])
    arguments = parser.parse_args()
    machine = arguments.wheel.stem.partition("-linux_")[2]
    fields = {
        "version": arguments.wheel.name.split("-")[1],
        "revision": arguments.revision or _count_commits(),
        "machine": machine,
        "architecture": _DEBIAN_ARCHITECTURES[machine],
        "date": time.strftime("%a %b %d %Y", time.gmtime()),
    }
    arguments.into.mkdir(parents=True, exist_ok=True)
    for kind in arguments.formats:
        with tempfile.TemporaryDirectory() as work:
            root = Path(work, "root")
            _lay_out(arguments.wheel, root)
            print({"deb": _build_deb, "rpm": _build_rpm}[kind](root, fields, arguments.into))


def _count_commits() -> str:
    if not (CHECKOUT / ".git").exists():
        return "1"
    return subprocess.check_output(["git", "rev-list", "--count", "HEAD"], cwd=CHECKOUT, text=True).strip()


def _lay_out(wheel: Path, root: Path) -> None:
    """The package brings a bundle and the installer, which sets the release up in /opt beside the one that runs."""
    package, usr = root / layout.PACKAGE.relative_to("/"), root / "usr"
    build_bundle.build(wheel, package)
    for module in (CHECKOUT / "deploy/plugins/module_utils").glob("*.py"):
        _write(package / "installer" / module.name, module.read_bytes())
    _write(package / "setup", (SOURCES / "setup").read_bytes(), 0o755)
    for path, target in layout.PROGRAMS.items():
        (usr / path).parent.mkdir(exist_ok=True)
        (usr / path).symlink_to(layout.Layout().current / target)
    for path in layout.SHARED_FILES:
        content = (package / "release" / path).read_bytes()
        if "/man/" in path:
            _write(usr / f"{path}.gz", gzip.compress(content, mtime=0))
        else:
            _write(usr / path, content)
    for unit in layout.UNITS:
        _write(usr / "lib/systemd/system" / unit, (CHECKOUT / "deploy/systemd" / unit).read_bytes())
    _write(usr / "share/apparmor/extra-profiles/netconfig", (CHECKOUT / "deploy/apparmor/netconfig").read_bytes())
    _write(usr / "share/doc/netconfig-emulator/copyright", (CHECKOUT / "LICENSE").read_bytes())
    for page in (CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *(CHECKOUT / "docs").rglob("*.*")):
        _write(usr / "share/doc/netconfig-emulator" / page.relative_to(CHECKOUT), page.read_bytes())


def _build_deb(root: Path, fields: dict[str, str], into: Path) -> Path:
    # Debian's zsh does not look in site-functions below /usr.
    (root / "usr/share/zsh/site-functions").rename(root / "usr/share/zsh/vendor-completions")
    size = sum(path.lstat().st_size for path in root.rglob("*")) // 1024
    _write(root / "DEBIAN/control", _filled_in("control", fields | {"size": str(size)}))
    for script in ("postinst", "prerm", "postrm"):
        _write(root / "DEBIAN" / script, (SOURCES / script).read_bytes(), 0o755)
    _open_directories(root)
    package = into / "netconfig-emulator_{version}-{revision}_{architecture}.deb".format(**fields)
    subprocess.run(
        ["dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", root, package], check=True, capture_output=True
    )
    return package


def _build_rpm(root: Path, fields: dict[str, str], into: Path) -> Path:
    _open_directories(root)
    work = root.parent
    _write(work / "package.spec", _filled_in("package.spec", fields))
    options = ["--quiet", "-bb", f"--target={fields['machine']}", f"--buildroot={root}", f"--define=_topdir {work}"]
    subprocess.run(["rpmbuild", *options, work / "package.spec"], check=True, stdout=subprocess.DEVNULL)
    (built,) = work.glob("RPMS/*/*.rpm")
    return Path(shutil.copy(built, into))


def _filled_in(name: str, fields: dict[str, str]) -> bytes:
    return string.Template((SOURCES / name).read_text()).substitute(fields).encode()


def _write(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(mode)


def _open_directories(root: Path) -> None:
    """The builder's umask must not show in the package."""
    for directory in filter(Path.is_dir, [root, *root.rglob("*")]):
        directory.chmod(0o755)


if __name__ == "__main__":
    main()
