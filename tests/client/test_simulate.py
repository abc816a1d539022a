"""`netconfig simulate` and `netconfig profile`, with the real ipfw and no backend."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from netconfig import Load, UnavailableError
from netconfig.cli.main import main
from netconfig.shared import programs
from tests.client.samples import DELAY_PROFILE, DISTRIBUTION, NETEM, TOML, atc


@pytest.fixture
def run(client, capsys):
    def run(arguments):
        status = main(arguments.split())
        return status, *capsys.readouterr()

    return run


def test_the_summary_in_words(run):
    status, output, _ = run("simulate profile adsl OUT plr 100% --load 10pps --packets 100 --seed 7")
    assert status == 0
    assert output.splitlines() == [
        "IN bw 1.5Mbit/s delay 25ms queue 75000B seed 7",
        "  sent        100 packets at 120 kbit/s",
        "  throughput  120 kbit/s",
        "  delay       33.000 ms mean, 0.000 ms deviation",
        "              33.000 ms min, 33.000 ms median, 33.000 ms p99, 33.000 ms max",
        "  loss        0 %",
        "  profile     adsl (shipped with netconfig)",
        "",
        "OUT bw 384Kbit/s delay 25ms queue 75000B plr 1 seed 8",
        "  sent        100 packets at 120 kbit/s",
        "  throughput  0 bit/s",
        "  loss        100 %; dropped 100 by loss",
        "  profile     adsl (shipped with netconfig)",
        "",
        "round trip 50 ms, without queueing or transmission",
    ]


@pytest.mark.parametrize(("time", "packets"), [("1h30m", 54_000), ("2minutes", 1200), ("1.5s", 15), ("500ms", 5)])
def test_a_loads_time_is_spelt_as_other_times_are(client, time, packets):
    assert client.simulate("IN delay 1", Load("10pps", time=time)).pipes["in"].sent == packets


def test_the_seeds_shown_give_the_same_fates_again(run):
    _, fates, shown = run("simulate IN plr 30% OUT delay 9ms jitter 1ms --packets 50 --fates")
    assert run(f"simulate {shown} --packets 50 --fates")[1] == fates
    assert run(f"simulate {shown} --packets 50 --fates --seed 1")[1] != fates
    rows = list(csv.DictReader(fates.splitlines()))
    assert [row["pipe"] for row in rows] == ["in"] * 50 + ["out"] * 50
    assert {row["fate"] for row in rows} == {"delivered", "loss"}


def test_fates_agree_with_the_summary_and_the_api_has_every_field(client, run):
    link, load = "SHARED bw 1Mbit/s queue 5 plr 10%", Load("200%", packets=300, size=500, poisson=True)
    simulation, fates = client.simulate(link, load, seed=3), list(client.fates(link, load, seed=3))
    pipe = simulation.pipes["shared"]
    counted = {cause: sum(fate.fate == cause for fate in fates) for cause in (*pipe.drops, "delivered")}
    assert counted == pipe.drops | {"delivered": pipe.delivered}
    printed = run(f"simulate {link} --load 200% --packets 300 --size 500 --poisson --seed 3 --fates --json")[1]
    assert list(map(json.loads, printed.splitlines())) == [fate.to_dict() for fate in fates]
    for report in (simulation, pipe, pipe.delay_ms, fates[0], client.profile("3g")):
        assert set(report.to_dict()) == {name for name in vars(report) if not name.startswith("_")}


def test_arrivals_come_from_a_file_beside_tables(client):
    Path("arrivals").write_text("0 1000\n0 500\n")
    Path("t").write_text(DISTRIBUTION)
    link = "IN bw 1Mbit/s OUT delay 9ms jitter 1ms distribution t"
    fates = list(client.fates(link, Load(arrivals=Path("arrivals"))))
    assert [(fate.pipe, fate.bytes) for fate in fates] == [("in", 1000), ("in", 500), ("out", 1000), ("out", 500)]
    assert [fate.delay_ms for fate in fates[:2]] == [8, 12]


def test_ecn_and_flows_reach_the_queue(client):
    load = Load("120%", flows=4, ecn=True)
    assert client.simulate("IN bw 10Mbit/s fq_codel", load).pipes["in"].marked > 0


@pytest.mark.parametrize(
    ("link", "queue"),
    [
        ("IN bw 100Mbit/s delay 30ms OUT delay 70ms", 1_250_000),
        # By the 29.3 Mbit/s that the channel carries, not by its nominal 54.
        ("SHARED wifi 54 delay 100ms", pytest.approx(732_600, rel=0.001)),
    ],
)
def test_the_default_queue_goes_by_the_mean_rate(client, link, queue):
    words = next(iter(client.simulate(link, Load(packets=1)).pipes.values())).options.split()
    assert int(words[words.index("queue") + 1].removesuffix("B")) == queue


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("IN dealy 5", "delay"),
        ("delay 5", "comes before any IN"),
        ("profile 3gg", "did you mean 3g"),
        ("IN delay 9 jitter 1 distribution gone", "gone"),
        ("IN delay 5 --load fast", "fast"),
        ("IN delay 5 --load fast --fates", "fast"),
        ("IN delay 5 --packets 99999999999", "packets"),
        ("IN bw 1Mbit/s --time 10", "write 10s or 10ms"),
        ("IN delay 5 --time 0s", "--time 0s: that is 0 packets"),
        ("IN delay 5 --time 100weeks --fates", "--time 100weeks: that is above the longest time"),
        ("IN delay 5 --packets 5 --time 1s", "cannot be used with '--time <TIME>'\n"),
        ("IN delay 5 --arrivals gone", "no regular file 'gone'"),
        ("IN delay 5 --seed 18446744073709551616", "seed must be"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, message):
    status, output, errors = run(f"simulate {arguments}")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_a_reader_that_leaves_ends_it_quietly(client):
    command = [sys.executable, "-m", "netconfig", "simulate", "IN", "--fates", "--packets", "10000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (141, b"")


def test_the_installed_command_finds_ipfw_through_a_symbolic_link(programs, tmp_path):
    (tmp_path / "netconfig").symlink_to(programs / "netconfig")
    command = [tmp_path / "netconfig", "simulate", "profile", "3g", "--json"]
    output = subprocess.check_output(command, env={"PATH": "", "NETCONFIG_SOCKET": "absent.sock"}, cwd=tmp_path)
    assert json.loads(output)["round_trip_ns"] == 300_000_000


def test_a_missing_ipfw_is_named(client, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(programs, "_SBIN_DIRS", ())
    with pytest.raises(UnavailableError, match="ipfw is neither beside"):
        client.simulate("profile 3g")


def test_the_list_holds_the_sites_profiles_in_every_format_even_if_one_is_broken(run):
    files = {
        "ADSL.toml": TOML,
        "slow.json": atc(loss={"percentage": 2}),
        "wan.netem": NETEM,
        "ap-5.5.airtime": DELAY_PROFILE,
        "shaped.toml": 'in = "delay 9ms jitter 1ms distribution t.dist"',
        "t.dist": DISTRIBUTION,
        "broken.toml": '\nin = "dealy 5"',
    }
    for name, text in files.items():
        Path("site", name).write_text(text)
    status, output, errors = run("profile list")
    assert status == 0
    assert "stored profiles are left out" in errors
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in output.splitlines()}
    assert rows["name"] == "down up round trip loss origin description"
    assert rows["3g"].startswith("1.6 Mbit/s 768 kbit/s 300 ms 0 % shipped WebPageTest's 3G")
    assert rows["adsl"] == "2 Mbit/s 1 Mbit/s 12 ms 0 % site The office"
    assert rows["slow"] == "240 kbit/s 240 kbit/s 800 ms 2 % / 0 % site Slow"
    assert rows["wan"] == "not emulated 1 Mbit/s 100 ms 0 % / 1 % site netem options"
    assert rows["ap-5.5"].endswith("Mbit/s shared 0 ms 0 % site A dummynet delay profile")
    assert rows["shaped"] == "unlimited not emulated 9 ms 0 % site"
    assert rows["broken"].startswith("- - - - site cannot be used: profile 'broken' line 2: dealy")
    assert "t" not in rows
    assert list(rows).index("802.11g-9") < list(rows).index("802.11g-12")
