"""What a private backend and its clients agree on: its directory, and the answer to a request for a lease."""

import os
import shutil
from contextlib import suppress

LEASE_SOCKET = "lease"
RUN_DIRECTORY = "run"
STATE_DIRECTORY = "state"
# Any other answer is the reason why the backend cannot serve.
LEASE_GRANTED = b"granted"


def remove_contents(directory: str | os.PathLike[str]) -> None:
    """Remove what is ours, and leave whatever else its user has put there."""
    for name in (RUN_DIRECTORY, STATE_DIRECTORY):
        shutil.rmtree(os.path.join(directory, name), ignore_errors=True)
    with suppress(OSError):
        os.unlink(os.path.join(directory, LEASE_SOCKET))


def clear_away(directory: str | os.PathLike[str]) -> None:
    """Remove our files, and the directory too if that leaves it empty."""
    remove_contents(directory)
    with suppress(OSError):
        os.rmdir(directory)
