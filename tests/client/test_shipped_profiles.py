"""Every steady shipped profile is measured, by the command, against the figures in its own description."""

import json
import re
from importlib import resources

import pytest

from netconfig.cli.main import main
from tests.client.descriptions import stated_figures
from tests.support.checks import assert_between, assert_near

# Those that change in time are in test_simulate_traces.py.
NAMES = sorted(
    file.name.removesuffix(".toml")
    for file in resources.files("netconfig_profiles").iterdir()
    if file.name.endswith(".toml") and ".states" not in file.read_text()
)


@pytest.fixture
def simulate(client, capsys):
    def run(arguments):
        assert main(f"simulate {arguments} --seed 1 --json".split()) == 0
        return json.loads(capsys.readouterr().out)["pipes"]

    return run


@pytest.mark.parametrize("name", NAMES)
def test_a_profile_does_what_its_description_says(client, simulate, name):
    profile = client.profile(name)
    assert (profile.origin, bool(profile.source)) == ("shipped", True)
    stated = stated_figures(profile.description)
    # A fading channel is measured over thousands of fades, and so less exactly.
    tolerance = 0.03 if "fading" in profile.description else 0.005

    saturated = simulate(f"profile {name} --load 200% --packets 400000")
    assert saturated.keys() == stated.rates.keys()
    for side, pipe in saturated.items():
        assert_near(f"{side}, bit/s", pipe["throughput_bps"], stated.rates[side], tolerance)

    light = simulate(f"profile {name} --load 10% --packets 200000")
    for side, pipe in light.items():
        assert_between(f"{side}, loss", pipe["loss"], stated.loss * 0.9, stated.loss * 1.1 + 1e-4, stated.loss)
    if "shared" not in light:
        sending_ms = sum(1500 * 8 * 1000 / rate for rate in stated.rates.values())
        there_and_back_ms = sum(pipe["delay_ms"]["mean"] for pipe in light.values())
        assert_near("round trip, ms", there_and_back_ms - sending_ms, stated.round_trip_ms, 0.005)

    listed = {"in": profile.down_bps, "out": profile.up_bps, "shared": profile.down_bps}
    for side, rate in stated.rates.items():
        assert_near(f"{side}, listed bit/s", listed[side], rate, tolerance)
    assert profile.round_trip_ns == stated.round_trip_ms * 1e6


def test_every_802_11_rate_has_a_profile():
    rates = [float(found[1]) for name in NAMES if (found := re.fullmatch(r"802\.11[bg]-([\d.]+)", name))]
    assert sorted(rates) == [1, 2, 5.5, 6, 9, 11, 12, 18, 24, 36, 48, 54]
