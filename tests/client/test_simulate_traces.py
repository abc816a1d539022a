"""Traces from their files to each packet's fate, in virtual time."""

import struct
from collections import Counter
from pathlib import Path

import pytest

from netconfig import Load
from tests.client.samples import field_data
from tests.support.checks import assert_between, assert_near


def delays(client, link, times_ms):
    """For 1500-byte packets at those times. A drop is None."""
    Path("arrivals").write_text("".join(f"{time} 1500\n" for time in times_ms))
    return [fate.delay_ms for fate in client.fates(link, Load(arrivals="arrivals"), seed=1)]


@pytest.mark.parametrize("path", field_data("mahimahi/*"))
def test_a_saturating_flow_gets_a_mahimahi_traces_bytes_in_every_second(client, path):
    chances = list(map(int, path.read_text().split()))
    with open("fates.csv", "w") as file:
        client.write_fates(file, f"IN trace {path} queue 1000000", Load("burst", packets=len(chances)))
    arrived = [float(line.split(",")[5]) for line in Path("fates.csv").read_text().splitlines()[1:]]
    assert Counter(time // 1000 for time in arrived) == Counter(time // 1000 for time in chances)


@pytest.mark.parametrize(
    ("content", "options", "sent", "expected"),
    [
        ("10\n10\n30\n", "", [0, 0, 0, 0], [10, 10, 30, 40]),
        ("10\n10\n30\n", "delay 5ms", [11, 100], [24, 5]),
        ("10\n10\n30\n", "trace-once", [0, 31], [10, None]),
        ("10\n10\n30\n", "trace-offset 20ms", [0, 0], [10, 20]),
        ("10\n10\n30\n", "trace-start first-packet", [7, 18], [10, 19]),
        ("time_ms,bw_mbps,delay_ms\n0,12,10\n100,6,20\n", "", [0, 100, 200], [11, 22, 11]),
        ("time_ms,bw_mbps,delay_ms\n0,12,10\n100,6,20\n", "bw 4Mbit/s trace-once", [0, 200], [13, 23]),
        ("time_ms,loss_pct\n0,0\n100,100\n", "", [99, 100, 200], [0, None, 0]),
        ('[{"duration_ms": 50, "bandwidth_kbps": 1200, "latency_ms": 20}]', "", [0], [20]),
        ("delay 9ms\ndrop\nduplicate 1ms\ndelay 2ms\n", "", [0, 1, 2, 3], [9, None, 1, 2, 9]),
        (struct.pack("<3I", 1 << 30 | 7000, 0, 1 << 30 | 250), "trace-skip 1", [0, 1, 2], [None, 0.25, 7]),
        ("at 10s for 2s down\n", "delay 1ms", [9999, 10_000, 11_999, 12_000], [1, None, None, 1]),
        ("at 0s bw 12Mbit/s\nat 1s for 1s down\n", "fq_codel", [0, 1500, 2000], [1, None, 1]),
        ("at 0s IN delay 1ms OUT delay 9ms\nat 1s for 1s stalled\nat 3s end\n", "", [0, 1500, 4250], [1, 501, 751]),
    ],
)
def test_a_file_plays_as_it_reads(client, content, options, sent, expected):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert delays(client, f"IN trace file {options}", sent) == expected


@pytest.mark.parametrize("path", field_data("bandwidth-logs/*.json") + field_data("starlink/lagos*"))
def test_a_field_series_carries_its_mean_rate(client, path):
    side = client.upload_trace(path, dry_run=True).sides
    side = side.get("downlink", side.get("both"))
    load = Load(f"{10 * side.rate_bps}bit/s", size=60_000, time=f"{side.length_ns / 1e9}s")
    pipe = client.simulate(f"IN trace {path} mtu 60000 queue 2", load, seed=1).pipes["in"]
    assert_near("bit/s", pipe.throughput_bps, side.rate_bps, 0.02)


def throughput(client, profile, side, offset_s):
    link = f"profile {profile} {side.upper()} trace-offset {offset_s}s"
    return client.simulate(link, Load("200Mbit/s", time="3s"), seed=1).pipes[side].throughput_bps / 1e6


def test_walking_away_slows_wifi_to_nearly_nothing(client):
    rates = [throughput(client, "wifi-walk", "shared", second) for second in (0, 20, 48, 80, 116)]
    assert rates == sorted(rates, reverse=True)
    assert_near("near the access point, Mbit/s", rates[0], 29.3, 0.01)
    assert rates[-1] < 5


def test_a_satellite_hands_over_every_15_seconds(client):
    times = range(0, 120_000, 50)
    found = delays(client, "IN profile satellite-leo-handover", times)
    assert [time for time, delay in zip(times, found, strict=True) if delay > 100] == list(
        range(11_900, 120_000, 15_000)
    )
    rates = [throughput(client, "satellite-leo-handover", "in", second) for second in (13, 28, 43, 1)]
    assert_near("mean of the four, Mbit/s", sum(rates) / 4, 97.23, 0.01)


def test_a_train_meets_tunnels_in_both_directions_at_once(client):
    lost = {"in": set(), "out": set()}
    for hour in range(10):
        for fate in client.fates("profile train", Load("2pps", size=40, time="1h"), seed=hour):
            lost[fate.pipe] |= set() if fate.fate == "delivered" else {(hour, fate.packet)}
    assert lost["in"] == lost["out"]
    assert_between("share of the time in tunnels", len(lost["in"]) / 72_000, 0.02, 0.05)
