"""The administrator's settings."""

import pwd
from dataclasses import dataclass
from pathlib import Path

from netconfig.errors import quote
from netconfig.resolve.toml_text import parse_toml
from netconfigd.errors import RequestError, StartupError
from netconfigd.lifetime import DAY_SECONDS, parse_lifetime

DEFAULT_CONFIG_FILE = Path("/etc/netconfig/netconfigd.toml")

_KEYS = ("allowed_system_users", "default_lifetime", "min_uid")


@dataclass(frozen=True)
class Config:
    site_profile_dir: Path
    min_uid: int = 1000
    allowed_system_uids: frozenset[int] = frozenset()
    default_lifetime_seconds: int = DAY_SECONDS


def load_config(named_file: Path | None) -> Config:
    """Read the file that was named, or else the default one, which need not exist."""
    path = (named_file or DEFAULT_CONFIG_FILE).absolute()
    profile_dir = path.parent / "profiles"
    if named_file is None and not path.exists():
        return Config(profile_dir)
    try:
        return _parse(path.read_text(encoding="utf-8"), profile_dir)
    except OSError as error:
        raise StartupError(f"cannot read the configuration file {path}: {error.strerror}") from error
    except (ValueError, RequestError) as error:
        raise StartupError(f"{path}: {error}") from error


def _parse(text: str, profile_dir: Path) -> Config:
    table = parse_toml(text)
    for key in table:
        if key not in _KEYS:
            raise ValueError(f"unknown setting {quote(key)}: the settings are {', '.join(_KEYS)}")
    min_uid = table.get("min_uid", Config.min_uid)
    if type(min_uid) is not int or min_uid < 1:
        raise ValueError("min_uid must be a number from 1 up, such as 1000")
    users = table.get("allowed_system_users", [])
    if not isinstance(users, list):
        raise ValueError('allowed_system_users must be a list of names and uids, such as ["www-data", 998]')
    lifetime = table.get("default_lifetime", f"{Config.default_lifetime_seconds}s")
    if not isinstance(lifetime, str):
        raise ValueError('default_lifetime must be a time in quotes, such as "12hours"')
    return Config(profile_dir, min_uid, frozenset(map(_uid, users)), parse_lifetime(lifetime))


def _uid(user: object) -> int:
    if type(user) is int and user >= 0:
        return user
    try:
        return pwd.getpwnam(str(user)).pw_uid
    except KeyError:
        raise ValueError(f"allowed_system_users: there is no user {quote(str(user))}: give a name or a uid") from None
