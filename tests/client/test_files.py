"""Users' files, in every format and however they were saved, through the real parser."""

import json
import os
from pathlib import Path

import pytest

from netconfig import InvalidInputError, Load
from netconfig.api.user_files import UserFiles
from netconfig.shared.text import MAX_FILE_BYTES, read_text
from tests.client.samples import DELAY_PROFILE, DELAY_PROFILE_WITHOUT_RATE, DISTRIBUTION, NETEM, TOML, atc, field_data
from tests.support.checks import assert_near

WAYS_OF_SAVING = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-8 bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "capitals": lambda text: text.upper().encode(),
    "blank lines": lambda text: f"\n{text}\n\n \n".encode(),
}


def options(client, link):
    return {side: pipe.options for side, pipe in client.simulate(link, Load(packets=1), seed=1).pipes.items()}


@pytest.mark.parametrize(
    ("text", "link"),
    [
        (TOML, "profile f"),
        (atc(), "profile f"),
        (NETEM, "profile f"),
        (DELAY_PROFILE, "profile f"),
        (DISTRIBUTION, "IN delay 9ms jitter 1ms distribution f"),
    ],
    ids=["toml", "atc", "netem", "delay profile", "distribution"],
)
def test_ways_of_saving_a_file_read_alike(client, text, link):
    Path("f").write_text(text)
    clean = options(client, link)
    for way, save in WAYS_OF_SAVING.items():
        Path("f").write_bytes(save(text))
        assert options(client, link) == clean, way


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
        (lambda path: path.symlink_to(path), "cannot be read"),
        (lambda path: path.write_bytes(b"#" * (MAX_FILE_BYTES + 1)), "larger than the limit"),
        (lambda path: path.write_bytes(b"\n# caf\xe9"), "line 2 is not UTF-8"),
        (lambda path: path.write_text("in = ''", encoding="utf-16-le"), "save the file as UTF-8"),
    ],
)
def test_unfit_files_are_refused(tmp_path, make, message):
    make(tmp_path / "p")
    with pytest.raises(InvalidInputError, match=message):
        read_text(str(tmp_path / "p"), "profile")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('in = "bw 1M"\nout bw 2M', "line 2: this is not TOML"),
        ('in = "bw 1M"\n\nout = "dealy 5"', "line 3: dealy: unknown option"),
        ('\nin = "delay 9 jitter 1 distribution gone.dist"', "line 2: .*gone.dist"),
        ("\nhello there", "line 2: 'hello' starts no kind of profile"),
        ("delay 10ms\nloss 120%", "line 2: loss '120%' is too much"),
        ("tc qdisc add dev a root netem delay 1\ntc qdisc add dev b root netem delay 1", "line 2: a second command"),
        ("bw 1Mbit/s\ndelay prob\n1 0\n2 oops", "line 4"),
        ('{\n"down": {\n"rate": 5,\n}}', "line [34]: this is not JSON"),
        ('{"up": {"rate": 1},\n"down": {\n"rate": "fast"}}', "line 3: 'down.rate' must be a plain number"),
        ('{"up": {"rate": 1,\n"rate": 2}}', "'up.rate' is set twice"),
        ('{"name": "\\u001b[2J", "up": {}}', "line 1: 'name' must be plain text"),
        ('{"name": "x"}', "has neither down nor up"),
        ('{"up":' * 2500, "nested too deeply"),
        (atc(iptables_options=["-p tcp"]), "line 10: 'content.down.iptables_options' cannot be honoured"),
        (atc(duplicate={"percentage": 1}), "line 11: 'content.down.duplicate' is unknown"),
        (atc(loss={"percentage": 101}), "line 12: 'content.down.loss.percentage' must be .* 0 to 100"),
        (atc(loss=5), "'content.down.loss' must be an object"),
        (atc(rate=True), "'content.down.rate' must be a plain number"),
        (atc(reorder={"gap": 5}), "'content.down.reorder.gap' needs a percentage"),
        (atc(delay={}, reorder={"percentage": 5}), "'content.down.reorder' needs a delay"),
        ("delay 1ms " * 2000, "larger than the limit"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_malformed_file_gets_its_name_line_and_cause(client, text, message):
    Path("mine").write_text(text)
    for use in (lambda: client.profile("mine"), lambda: client.simulate("profile mine")):
        with pytest.raises(InvalidInputError, match=f"^profile 'mine'.*{message}") as refusal:
            use()
        assert refusal.value.code == "bad_profile"
        assert str(refusal.value).isprintable()


def test_every_field_of_an_atc_profile_is_honoured(client):
    Path("f").write_text(
        atc(
            rate=0,
            delay={"delay": 50, "jitter": "3", "correlation": 10},
            loss={"percentage": 0.5, "correlation": 20},
            corruption={"percentage": "2", "correlation": 30},
            reorder={"percentage": 3, "correlation": 40, "gap": 5},
        )
    )
    assert options(client, "profile f") == options(
        client,
        "IN delay 50ms jitter 1.732051ms distribution uniform correlation 10% overtake plr 0.5% loss-correlation 20% "
        "corrupt 2% corrupt-correlation 30% reorder 3% reorder-correlation 40% gap 5 OUT bw 240Kbit/s delay 400ms",
    )


def test_a_netem_file_is_outbound_unless_a_side_names_it(client):
    Path("f").write_text("sudo /sbin/tc qdisc add dev eth0 root handle 1: netem \\\n  delay 10ms # slow\n")
    assert options(client, "profile f") == {"out": "delay 10ms seed 1"}
    assert options(client, "IN profile f") == {"in": "delay 10ms seed 1"}


def test_a_delay_profile_holds_the_link(client):
    Path("my 802.11b-11").write_text(DELAY_PROFILE)
    Path("wifi").write_text(DELAY_PROFILE_WITHOUT_RATE)
    for link in ("SHARED profile 'my 802.11b-11'", "IN bw 12Mbit/s profile wifi", "OUT airtime ./wifi bw 12Mbit/s"):
        (pipe,) = client.simulate(link, Load("200%"), seed=1).pipes.values()
        assert_near(link, pipe.throughput_bps, 6e6, 0.02)
    assert client.profile("wifi").needs_rate
    with pytest.raises(InvalidInputError, match=r"profile 'wifi'.*bw"):
        client.simulate("profile wifi")


def test_a_mistake_in_the_link_is_not_laid_on_its_profile(client):
    Path("f").write_text(DELAY_PROFILE_WITHOUT_RATE)
    with pytest.raises(InvalidInputError, match=r"^dealy") as refusal:
        client.simulate("IN profile f bw 1Mbit/s dealy 5")
    assert refusal.value.code == "bad_link"


def test_a_profiles_tables_are_beside_it_and_a_links_are_here(client):
    Path("there").mkdir()
    Path("there/p.toml").write_text('in = "delay 9ms jitter 1ms distribution t.dist"')
    Path("there/t.dist").write_text(DISTRIBUTION)
    Path("t.dist").write_text("-8192 0 0 8192\n" * 4)
    beside, here = (options(client, f"IN delay 9ms jitter 1ms distribution {t}") for t in ("there/t.dist", "t.dist"))
    assert options(client, "profile there/p.toml") == beside != here
    assert options(client, "profile there/p.toml IN distribution t.dist") == here


@pytest.mark.parametrize("wanted", [{"profile": "f"}, {"file": "f"}, {"file": "f", "cited_by": "other"}])
def test_only_files_that_the_user_named_are_sent(tmp_path, monkeypatch, wanted):
    def refuse():
        raise InvalidInputError("bad_link", "wanted", **wanted)

    monkeypatch.chdir(tmp_path)
    Path("f").write_text(TOML)
    files = UserFiles(["profile", "other"])
    with pytest.raises(InvalidInputError, match="wanted"):
        files.supply(refuse)
    assert files.profiles == files.tables == {}


@pytest.mark.parametrize("path", field_data("atc-profiles/*.json"))
def test_atcs_own_profiles(client, path):
    content, profile = json.loads(path.read_text())["content"], client.profile(path)
    down, up = content["down"], content["up"]
    assert (profile.down_bps, profile.up_bps) == (int(down["rate"]) * 1000, int(up["rate"]) * 1000)
    assert profile.round_trip_ns == (int(down["delay"]["delay"]) + int(up["delay"]["delay"])) * 1_000_000
    assert profile.down_loss == pytest.approx(float(down["loss"]["percentage"]) / 100)


@pytest.mark.parametrize("path", field_data("dummynet-profiles/*"))
def test_dummynets_own_profiles(client, path):
    pipe = client.simulate(["IN", "bw", "1Mbit/s", "profile", str(path)], Load("150%"), seed=1).pipes["in"]
    assert pipe.mean_rate_bps < 250_000
    assert_near("throughput", pipe.throughput_bps, pipe.mean_rate_bps, 0.03)


@pytest.mark.parametrize("path", field_data("netem-dist/*.dist"))
def test_netems_own_tables(client, path):
    link = ["IN", "netem", f"delay 100ms 10ms distribution {path}"]
    delay = client.simulate(link, Load(packets=200_000), seed=1).pipes["in"].delay_ms
    assert_near("deviation", delay.deviation, 10, 0.03)
