"""Reads a user's profile file, with the user's own rights. The backend gets the text, and never opens the path."""

import os
import stat

from netconfig.errors import InvalidInputError, quote

MAX_PROFILE_BYTES = 16 * 1024


def read_profile_file(path: str) -> str | None:
    """Return None if there is no such file."""
    try:
        # Checked before opening, as opening a FIFO would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise _refusal(path, "is not a regular file: give the path of a TOML file")
        with open(path, "rb") as file:
            content = file.read(MAX_PROFILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        # In a directory that the user cannot search, a misspelt profile name is the likelier story.
        if os.sep not in path and not os.path.lexists(path):
            return None
        raise _refusal(path, f"cannot be read ({error.strerror}): check its path and permissions") from None
    if len(content) > MAX_PROFILE_BYTES:
        raise _refusal(path, f"is larger than the limit of {MAX_PROFILE_BYTES} bytes")
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise _refusal(path, "is not UTF-8 text: save it as UTF-8") from None


def _refusal(path: str, problem: str) -> InvalidInputError:
    return InvalidInputError("bad_profile", f"profile file {quote(path)} {problem}")
