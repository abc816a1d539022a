"""What a private backend and its clients agree on: its directory, and the answer to a request for a lease."""

import os
import shutil
from contextlib import suppress

LEASE_SOCKET = "lease"
RUN_DIRECTORY = "run"
STATE_DIRECTORY = "state"
# Any other answer is the reason why the backend cannot serve.
LEASE_GRANTED = b"granted"


def clear_away(directory: str | os.PathLike[str]) -> None:
    """Remove what is ours, and the directory too unless its user has put something else there."""
    for name in (RUN_DIRECTORY, STATE_DIRECTORY):
        shutil.rmtree(os.path.join(directory, name), ignore_errors=True)
    with suppress(OSError):
        os.unlink(os.path.join(directory, LEASE_SOCKET))
    with suppress(OSError):
        os.rmdir(directory)
