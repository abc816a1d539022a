"""Finds the other programs of this installation."""

import os
import shutil
import sys
import sysconfig

_SBIN_DIRS = ("/usr/local/sbin", "/usr/sbin", "/sbin")


def find_program(name: str) -> str | None:
    """Look beside `netconfig` and beside this Python first, so that both are of one release."""
    script = sys.argv[0] if sys.argv else ""
    beside = [os.path.dirname(os.path.realpath(script))] if os.path.basename(script) == "netconfig" else []
    places = [*beside, sysconfig.get_path("scripts"), *os.get_exec_path(), *_SBIN_DIRS]
    return shutil.which(name, path=os.pathsep.join(places))
