"""Runs under sudo where no service is installed. Root only keeps a private backend, and the user does the rest."""

import os
import pwd
import sys
from contextlib import suppress

from netconfig.api.backend import find_backend, sudo_uid
from netconfig.cli.foreground import Foreground
from netconfig.cli.running import REPLY_SECONDS, exit_like
from netconfig.shared.errors import NetconfigError, quote


def hand_back_to_user() -> int | None:
    """Run this same command line as whoever called sudo, and return its exit status. Return None if it is not for that.

    So the command, and every file that is read or written, is the user's, as it would be with a service.
    """
    backend = find_backend(REPLY_SECONDS)
    if backend.private is None or (uid := sudo_uid()) is None:
        return None
    with backend.for_runs(are_plain=True) as private:
        child = Foreground([sys.executable, *sys.orig_argv[1:]], lambda: _become(int(uid), private.path))
        try:
            returncode = child.wait()
        except OSError as error:
            problem = f"cannot run {quote(sys.executable)} as the user who called sudo ({error.strerror})"
            raise NetconfigError("not_started", f"{problem}: install netconfig where they can read it") from None
    return exit_like(returncode)


def _become(uid: int, socket_path: str) -> dict[str, str]:
    """Give up root for good, and return what differs in the user's environment."""
    name, gid = os.environ.get("SUDO_USER", str(uid)), int(os.environ.get("SUDO_GID", uid))
    environment = {"NETCONFIG_SOCKET": socket_path, "USER": name, "LOGNAME": name}
    with suppress(KeyError):
        account = pwd.getpwuid(uid)
        environment |= {"HOME": account.pw_dir, "SHELL": account.pw_shell}
    os.initgroups(name, gid)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    return environment
