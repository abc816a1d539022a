"""Asks the engine's own parser which link options there are, for help and completion."""

import json
import subprocess
from typing import TypedDict

from netconfig.shared.errors import UnavailableError
from netconfig.shared.links.ipfw_program import find_ipfw


class LinkOption(TypedDict):
    name: str
    # None for an option that takes no value.
    example: str | None
    # The words that its value may be, besides any numbers or files.
    keywords: list[str]


def link_options() -> list[LinkOption]:
    """Return the options, or none where our ipfw is not installed."""
    try:
        listing = subprocess.run([find_ipfw(), "options", "--json"], capture_output=True, timeout=2).stdout
        options: list[LinkOption] = json.loads(listing)["options"]
    except (UnavailableError, OSError, ValueError, subprocess.TimeoutExpired):
        return []
    return options
