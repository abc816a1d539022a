"""Profiles: named sets of link options, from the site, from us, or from a user's file."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from netconfigd.errors import RequestError, quote
from netconfigd.model import DIRECTIONS, Direction, ProfileOrigin, ProfileUse
from netconfigd.toml_text import parse_toml

MAX_PROFILE_BYTES = 16 * 1024

_KEYS = ("description", "source", *DIRECTIONS)
_SUFFIX = ".toml"
_MAX_NAMES_LISTED = 40
_EXAMPLE = 'in = "bw 2Mbit/s delay 20ms"'


@dataclass(frozen=True)
class Profile:
    use: ProfileUse
    sides: dict[Direction, list[str]]


def parse_profile(name: str, origin: ProfileOrigin, text: str) -> Profile:
    if len(text.encode(errors="replace")) > MAX_PROFILE_BYTES:
        raise _malformed(name, f"is larger than the limit of {MAX_PROFILE_BYTES} bytes")
    try:
        table = parse_toml(text)
    except ValueError as error:
        raise _malformed(name, f"is not TOML: {str(error)[:200]}; write lines such as {_EXAMPLE}") from None
    values: dict[str, str] = {}
    for key, value in table.items():
        if key.lower() not in _KEYS:
            raise _malformed(name, f"has the unknown key {quote(key)}: the keys are {', '.join(_KEYS)}")
        if key.lower() in values:
            raise _malformed(name, f"sets {quote(key.lower())} twice: keep one")
        if not isinstance(value, str) or not "".join(value.split()).isprintable():
            raise _malformed(name, f"needs plain text in quotes for {quote(key)}, such as {_EXAMPLE}")
        values[key.lower()] = value
    sides = {direction: values[direction].split() for direction in DIRECTIONS if direction in values}
    if not sides:
        raise _malformed(name, f"sets none of in, out and shared: add a line such as {_EXAMPLE}")
    if "shared" in sides and len(sides) > 1:
        raise _malformed(name, "sets shared together with in or out: keep one or the other")
    return Profile(ProfileUse(name, origin), sides)


class ProfileLibrary:
    """Finds profiles by name. A name is compared with a directory's listing, and is never made into a path."""

    def __init__(self, site_dir: Path) -> None:
        self._site_dir = site_dir
        self._shipped = {
            _profile_name(file.name): file.read_text(encoding="utf-8")
            for file in resources.files("netconfig_profiles").iterdir()
            if file.name.endswith(_SUFFIX)
        }

    def find(self, name: str, user_files: Mapping[str, str]) -> Profile:
        """Return the site's profile of that name, else ours, else the one among the files that the client sent."""
        key = name.lower()
        site = {_profile_name(path.name): path for path in sorted(self._site_dir.glob(f"*{_SUFFIX}"))}
        if key in site:
            return parse_profile(key, "site", _read_site_profile(key, site[key]))
        if key in self._shipped:
            return parse_profile(key, "shipped", self._shipped[key])
        if name in user_files:
            return parse_profile(name, "file", user_files[name])
        known = ", ".join(sorted({*site, *self._shipped})[:_MAX_NAMES_LISTED])
        message = f"unknown profile {quote(name)}: give one of {known}, or the path of a profile file"
        raise RequestError("unknown_profile", message, profile=name)


def _profile_name(file_name: str) -> str:
    return file_name.removesuffix(_SUFFIX).lower()


def _read_site_profile(name: str, path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise _malformed(name, f"cannot be read ({error}): ask the administrator to mend {path}") from None


def _malformed(name: str, problem: str) -> RequestError:
    return RequestError("bad_profile", f"profile {quote(name)} {problem}")
