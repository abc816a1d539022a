"""A small file of each kind that users give us."""

import json
from pathlib import Path

import pytest

TOML = '# Ours\ndescription = "The office"\nin = "bw 2Mbit/s delay 5ms"\nout = "bw 1Mbit/s delay 7ms"\n'
NETEM = "# As tc takes it\ndelay 100ms 10ms\nloss 1% rate 1mbit\n"
DELAY_PROFILE_WITHOUT_RATE = "samples 100\ndelay prob\n0.5 0\n1.5 1\n"
DELAY_PROFILE = "name 802.11\nbw 12Mbit/s\n" + DELAY_PROFILE_WITHOUT_RATE
DISTRIBUTION = "# Two levels\n" + "-8192 -8192 8192 8192\n" * 4


def atc(**down):
    side = {"rate": "240", "delay": {"delay": "400", "jitter": 0, "correlation": 0}, "iptables_options": []}
    return json.dumps({"content": {"down": side | down, "up": side}, "id": 1, "name": "Slow"}, indent=2)


def field_data(pattern):
    """Parameters for the field's own files, which are not ours to ship."""
    found = sorted((Path(__file__).resolve().parents[3] / "shared/data").glob(pattern))
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"../shared/data/{pattern} is absent"))
    return [pytest.param(path, id=path.name) for path in found] or [absent]
