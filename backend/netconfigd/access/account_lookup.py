"""Prints an account as JSON, or null: `python account_lookup.py NAME|UID`

It is a program of its own, since a call into the name service can be neither interrupted nor kept from Python's lock.
"""

import grp
import json
import os
import pwd
import sys
from contextlib import suppress


def describe(user: str) -> dict[str, object] | None:
    try:
        entry = pwd.getpwuid(int(user)) if user.isdigit() else pwd.getpwnam(user)
    except KeyError:
        return None
    groups = []
    for gid in sorted(os.getgrouplist(entry.pw_name, entry.pw_gid)):
        groups.append(str(gid))
        with suppress(KeyError):
            groups.append(grp.getgrgid(gid).gr_name)
    return {"name": entry.pw_name, "uid": entry.pw_uid, "groups": groups}


if __name__ == "__main__":
    json.dump(describe(sys.argv[1]), sys.stdout)
