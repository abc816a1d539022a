from importlib import resources

import pytest

from netconfigd.errors import RequestError
from netconfigd.model import ProfileUse
from netconfigd.profiles import ProfileLibrary, parse_profile
from netconfigd.toml_text import parse_toml

CLEAN = 'in = "bw 2Mbit/s"\nout = "delay 5ms"\n'
SHIPPED = [file for file in resources.files("netconfig_profiles").iterdir() if file.name.endswith(".toml")]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("in", "IN"),
        CLEAN + "\n\n",
    ],
)
def test_ways_of_saving_a_file_read_alike(text):
    assert parse_profile("p", "file", text).sides == {"in": ["bw", "2Mbit/s"], "out": ["delay", "5ms"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('in = "bw 1M"\nout bw 2M', "is not TOML: .*line 2"),
        ("in = " + "[" * 5000, "is not TOML"),
        ('down = "bw 1M"', "unknown key 'down'"),
        ('in = "bw 1M"\nIN = "bw 2M"', "sets 'in' twice"),
        ("in = 5", "needs plain text"),
        ('in = "\\u001b[2J"', "needs plain text"),
        ('description = "empty"', "sets none of in, out and shared"),
        ('in = ""\nshared = ""', "shared together with in or out"),
        ("#" * 20_000, "larger than the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_malformed_profiles_are_refused_by_name(text, message):
    with pytest.raises(RequestError, match=f"profile 'mine.toml' .*{message}") as refusal:
        parse_profile("mine.toml", "file", text)
    assert refusal.value.code == "bad_profile"


def test_the_site_comes_before_shipped_and_shipped_before_a_file(tmp_path):
    (tmp_path / "ADSL.toml").write_text(CLEAN)
    library = ProfileLibrary(tmp_path)
    files = dict.fromkeys(["adsl", "3G", "mine"], CLEAN)
    assert [library.find(name, files).use for name in files] == [
        ProfileUse("adsl", "site"),
        ProfileUse("3g", "shipped"),
        ProfileUse("mine", "file"),
    ]


def test_a_name_is_never_a_path(tmp_path):
    (tmp_path / "profiles").mkdir()
    (tmp_path / "outside.toml").write_text(CLEAN)
    for name in ("../outside", str(tmp_path / "outside"), str(tmp_path / "outside.toml")):
        with pytest.raises(RequestError, match="give one of 3g, adsl") as refusal:
            ProfileLibrary(tmp_path / "profiles").find(name, {})
        assert (refusal.value.code, refusal.value.details) == ("unknown_profile", {"profile": name})


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.name)
def test_shipped_profiles_say_what_they_are_and_where_they_come_from(file):
    table = parse_toml(file.read_text())
    assert table["description"]
    assert table["source"]
    assert parse_profile(file.name, "shipped", file.read_text()).sides
