from pathlib import Path

import pytest

from netconfigd.config import Config, load_config
from netconfigd.errors import RequestError, StartupError
from netconfigd.identity import identify
from netconfigd.model import Caller

CONFIG = Config(Path("profiles"), allowed_system_uids=frozenset({33}))


@pytest.mark.parametrize(
    ("uid", "named", "grants_link", "owner"),
    [
        (1000, None, True, 1000),
        (4_000_000_000, None, True, 4_000_000_000),
        (33, None, True, 33),
        (0, "01000", True, 1000),
        (0, "root", True, 0),
        (0, "0", True, 0),
        (0, None, False, 0),
        (0, "999", False, 999),
    ],
)
def test_whose_links_a_request_is_about(uid, named, grants_link, owner):
    assert str(identify(Caller(uid, 1), named, CONFIG, grants_link=grants_link)) == f"uid {owner}"


@pytest.mark.parametrize(
    ("uid", "named", "grants_link", "message"),
    [
        (1000, "1001", False, "only root may use --sliver"),
        (1000, "root", True, "only root may use --sliver"),
        (999, None, False, "allowed_system_users"),
        (65534, None, True, "allowed_system_users"),
        (0, "999", True, "allowed_system_users"),
        (0, None, True, "--sliver root"),
        (0, "nosuchuser", False, "unknown sliver 'nosuchuser'"),
        (0, "4294967295", True, "unknown sliver"),
    ],
)
def test_who_is_refused(uid, named, grants_link, message):
    with pytest.raises(RequestError, match=message):
        identify(Caller(uid, 1), named, CONFIG, grants_link=grants_link)


def test_the_configuration_file_sets_the_policy(tmp_path):
    file = tmp_path / "netconfigd.toml"
    file.write_text('\ufeffmin_uid = 500\r\nallowed_system_users = ["root", 33]\r\ndefault_lifetime = "2hours"\r\n')
    assert load_config(file) == Config(tmp_path / "profiles", 500, frozenset({0, 33}), 7200)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read the configuration file"),
        ("min_uid 5", "line 1"),
        ("minuid = 5", "unknown setting 'minuid'"),
        ("min_uid = true", "min_uid must be a number"),
        ('allowed_system_users = "root"', "must be a list"),
        ('allowed_system_users = ["no such user"]', "there is no user 'no such user'"),
        ("default_lifetime = 90", "must be a time in quotes"),
        ('default_lifetime = "90"', "has no unit"),
    ],
)
def test_a_bad_configuration_stops_the_start(tmp_path, text, message):
    file = tmp_path / "netconfigd.toml"
    if text is not None:
        file.write_text(text)
    with pytest.raises(StartupError, match=message) as refusal:
        load_config(file)
    assert str(file) in str(refusal.value)
