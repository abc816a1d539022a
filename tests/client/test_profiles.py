import pytest

from netconfig import InvalidInputError
from netconfig.shared.links.library import ProfileLibrary
from netconfig.shared.links.model import ProfileUse
from netconfig.shared.links.profiles import parse_profile

CLEAN = 'in = "bw 2Mbit/s"\nout = "delay 5ms"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('in = "bw 1M"\nout bw 2M', "line 2: this is not TOML"),
        ("in = " + "[" * 5000, "is not TOML"),
        ('down = "bw 1M"', "unknown key 'down'"),
        ('in = "bw 1M"\nIN = "bw 2M"', "line 2: 'in' is set twice"),
        ("in = 5", "needs plain text"),
        ('in = "\\u001b[2J"', "needs plain text"),
        ('description = "empty"', "sets none of in, out and shared"),
        ('in = ""\nshared = ""', "line 2: shared cannot go with in"),
        ('in = ""\ndescription = "\\u009b2J"', "line 2: 'description' needs plain text"),
        (f'in = ""\nsource = "{"x" * 1001}"', "limit of 1000 characters"),
        ("#" * 20_000, "larger than the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_malformed_profiles_are_refused_by_name(text, message):
    with pytest.raises(InvalidInputError, match=f"profile 'mine.toml'.*{message}") as refusal:
        parse_profile("mine.toml", "file", text)
    assert refusal.value.code == "bad_profile"


def test_a_description_may_hold_joined_emoji():
    description = "Home \U0001f469\u200d\U0001f4bb"
    assert parse_profile("p", "file", f'{CLEAN}description = "{description}"').description == description


def test_the_site_comes_before_shipped_and_shipped_before_a_file(tmp_path):
    (tmp_path / "ADSL.toml").write_text(CLEAN)
    library = ProfileLibrary(tmp_path)
    files = dict.fromkeys(["adsl", "3G", "mine"], CLEAN)
    assert [library.find(name, files, {}).use for name in files] == [
        ProfileUse("adsl", "site"),
        ProfileUse("3g", "shipped"),
        ProfileUse("mine", "file"),
    ]


def test_a_name_is_never_a_path(tmp_path):
    (tmp_path / "profiles").mkdir()
    (tmp_path / "outside.toml").write_text(CLEAN)
    for name in ("../outside", str(tmp_path / "outside"), str(tmp_path / "outside.toml")):
        with pytest.raises(InvalidInputError, match="netconfig profile list") as refusal:
            ProfileLibrary(tmp_path / "profiles").find(name, {}, {})
        assert (refusal.value.code, refusal.value.details) == ("unknown_profile", {"profile": name})
