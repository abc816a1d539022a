"""`netconfig sweep`, on a real node."""

import csv
import json
import signal

import pytest

from tests.support.checks import assert_between, wait_until
from tests.support.installation import CHECKOUT
from tests.support.topology import processes_of

LOGGING = """
link = "IN delay {delay} plr 1%"
command = ["sh", "-c", 'echo "$0 $1 $2" >> log; sleep 0.1; echo RESULT x $(($0 * 10 + $2))',
           "{delay}", "{word}", "{repeat}"]
repeat = 3
[vary]
delay = [1, 2]
word = ["a b; touch pwned", "=1+1"]
"""


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def sweep(alice, home):
    def run(text, flags="", results="out", program="netconfig"):
        (home / "s.toml").write_text(text)
        return alice.run(f"{program} sweep {home}/s.toml -o {home}/{results} {flags}", check=False, timeout=120)

    return run


def test_an_interrupted_sweep_says_how_to_go_on(alice, home, capfd):
    (home / "s.toml").write_text(LOGGING)
    running = alice.start(f"netconfig sweep {home}/s.toml -o {home}/out")
    wait_until("a trial is done", lambda: list(home.glob("out/trials/*/1/outcome.json")))
    running.send_signal(signal.SIGINT)
    assert (running.wait(30), bool(rows(home / "out/trials.csv"))) == (130, True)
    assert "the same command goes on" in capfd.readouterr().err


def test_a_killed_sweep_goes_on_and_a_grown_one_runs_only_what_is_new(sweep, alice, home):
    (home / "s.toml").write_text(LOGGING)
    killed = alice.start(f"netconfig sweep {home}/s.toml -o {home}/out --jobs 2")
    wait_until("some trials are done", lambda: len(list(home.glob("out/trials/*/1/outcome.json"))) >= 3)
    killed.kill()
    wait_until("its trials have ended", lambda: not processes_of(alice))
    done_before = {path: path.read_text() for path in home.glob("out/trials/*/1/outcome.json")}
    assert sweep(LOGGING, "--jobs 4").returncode == 0
    assert {path: path.read_text() for path in done_before} == done_before
    trials = rows(home / "out/trials.csv")
    assert len(trials) == len({(each["delay"], each["word"], each["repeat"]) for each in trials}) == 12
    assert ({each["word"] for each in trials}, (home / "pwned").exists()) == ({"a b; touch pwned", "'=1+1"}, False)

    seeds = {}
    for trial in trials:
        report = json.loads((home / "out" / trial["trial"] / "report.json").read_text())
        seeds.setdefault(trial["repeat"], set()).add(report["link"]["pipes"]["in"]["seed"])
    assert ([len(each) for each in seeds.values()], len(set().union(*seeds.values()))) == ([1, 1, 1], 3)
    first = rows(home / "out/summary.csv")[0]
    assert (first["n"], float(first["x_mean"]), round(float(first["x_ci95"]), 3)) == ("3", 12, 2.484)

    (home / "log").unlink()
    assert sweep(LOGGING.replace("[1, 2]", "[5, 1, 2]"), "--jobs 4").returncode == 0
    assert [line[0] for line in (home / "log").read_text().splitlines()] == ["5"] * 6
    assert len(rows(home / "out/trials.csv")) == 18


def test_degraded_trials_are_repeated_and_failed_ones_are_shown_but_not_averaged(sweep, alice, home):
    (home / "trial").write_text("""
        case $1 in
            once) [ -e seen ] || { touch seen; sleep 5 & echo RESULT x 100; exit; } ;;
            always) sleep 5 & ;;
            exits) [ -e mended ] || { echo RESULT x 100; exit 3; } ;;
            garbles) echo RESULT y 1,5 ;;
            hangs) setsid sleep 60 & sleep 60 ;;
        esac
        echo RESULT x 1
    """)
    text = 'link = "IN"\ncommand = "sh trial {case}"\nretries = 1\ntimeout = "2s"\n[vary]\n'
    text += 'case = ["once", "always", "exits", "garbles", "hangs"]'
    done = sweep(text, "--jobs 5")
    assert (done.returncode, "failed: case=exits #1: the command exited with 3" in done.stdout) == (1, True), (
        done.stderr
    )
    assert [(each["status"], each["attempts"]) for each in rows(home / "out/trials.csv")] == [
        *(("ok", "2"), ("degraded", "2"), ("failed", "1"), ("failed", "1"), ("failed", "1"))
    ]
    assert [(each["case"], each["x"]) for each in rows(home / "out/discarded.csv")] == [
        ("once", "100"),
        ("always", "1"),
    ]
    summary = rows(home / "out/summary.csv")
    assert [(each["x_mean"], each["degraded"], each["failed"]) for each in summary[:3]] == [
        *(("1", "0", "0"), ("", "1", "0"), ("", "0", "1"))
    ]
    wait_until("nothing is left running", lambda: not processes_of(alice))
    (home / "mended").touch()
    assert sweep(text.replace(', "garbles", "hangs"', ""), "--retry-failed").returncode == 99


def test_a_bad_link_is_refused_before_any_trial_and_a_dead_backend_fails_none(sweep, node, home):
    refused = sweep(LOGGING.replace("[1, 2]", '[1, "2 OUT delay 3"]'))
    assert (refused.returncode, "the link of delay=2 OUT" in refused.stderr, (home / "out").exists()) == (
        2,
        True,
        False,
    )
    node.stop_backend()
    assert (sweep(LOGGING).returncode, (home / "log").exists()) == (5, False)


def test_trials_are_not_kept_under_a_profile_whose_trace_has_changed(sweep, home):
    (home / "p.toml").write_text('out = "trace t.down"')
    for trace, status in (("1\n", 0), ("1\n", 0), ("10\n", 2)):
        (home / "t.down").write_text(trace)
        done = sweep('link = "profile ./p.toml"\ncommand = "true"')
        assert (done.returncode, "a profile has changed" in done.stderr) == (status, bool(status))


def test_shards_cover_the_grid_once_and_merge(sweep, home):
    for shard in (0, 1):
        assert sweep(LOGGING, f"--shard {shard}/2 --jobs 4", f"part{shard}").returncode == 0
    assert sweep(LOGGING, f"{home}/part0").returncode == 1
    assert sweep(LOGGING, f"{home}/part0 {home}/part1").returncode == 0
    assert len(rows(home / "out/trials.csv")) == len((home / "log").read_text().splitlines()) == 12


def test_the_example_study_gives_tables_and_figures(sweep, home, tools):
    text = (CHECKOUT / "examples/cubic-bbr.toml").read_text()
    assert len(text.splitlines()) <= 15
    short = text.replace("--time 20", "--time 2").replace("repeat = 5", 'repeat = 1\ntolerance = "200ms"')
    done = sweep(short.replace('"2bdp", ', ""), "--jobs 4", program=f"{tools}/netconfig")
    assert done.returncode == 0, done.stdout + done.stderr
    summary = {(each["cc"], each["buffer"]): each for each in rows(home / "out/summary.csv")}
    for setting, row in summary.items():
        assert_between(f"{setting}'s goodput", float(row["iperf3_mbps_mean"]), 5, 19.4)
        assert_between(f"{setting}'s capacity", float(row["out_capacity_mbps_mean"]), 19.99, 20.01)
    assert float(summary["cubic", "0.5bdp"]["out_queue_p95_ms_mean"]) < 22
    for name in ("iperf3_mbps", "throughput-delay"):
        assert (home / f"out/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
