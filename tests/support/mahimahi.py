"""Debian 11's Mahimahi, in a chroot on a throw-away host."""

import subprocess
from pathlib import Path

from tests.support.hosts import Host
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE

ROOT = CHECKOUT / "build/mahimahi"
# What runs a command there, as Alice and in the directory that `prepare` was given.
ENTER = ["chroot", f"--userspec={ALICE}:{ALICE}", str(ROOT), "env", "--chdir=/mnt"]


def prepare(host: Host, work: Path) -> None:
    subprocess.run([CHECKOUT / "scripts/make-mahimahi-root", ROOT], check=True)
    host.sysctl("net.ipv4.ip_forward", 1)
    host.run(*(f"mount --bind {source} {ROOT}/{place}" for source, place in (("/dev", "dev"), (work, "mnt"))))
    host.run(f"mount --types proc proc {ROOT}/proc")
    accounts = (ROOT / "etc/passwd").read_text() + f"user:x:{ALICE}:{ALICE}::/mnt:/bin/sh\n"
    for name, text in (("passwd", accounts), ("resolv.conf", "nameserver 127.0.0.1\n")):
        host.run(f"mount --bind {host.write(name, text)} {ROOT}/etc/{name}")
