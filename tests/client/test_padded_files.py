"""A small compressed file that expands without adding data is refused after little of it has been read."""

import gzip
import struct

import pytest

from netconfig import InvalidInputError
from netconfig.tools.maps.map_file import open_map
from netconfig.tools.pcapng import MAGIC, read_capture
from netconfig.tools.statistics.measurements import read_measurement
from netconfig.tools.traces.reading import read_trace

MIB = 1 << 20
PING = "64 bytes from 10.0.0.2: icmp_seq=1 ttl=64 time=12.5 ms\n"


def padded(directory, start, filler, mib=16):
    """Its end is damaged, so a reader that gets so far gives another message."""
    file = directory / "padded.gz"
    block = gzip.compress((filler * (MIB // len(filler))).encode())
    file.write_bytes(gzip.compress(start.encode()) + block * mib + block[:50])
    return str(file)


@pytest.mark.parametrize("filler", ["\n", "\r\n", "# a comment\n", " " * 1000 + "\n"], ids=len)
@pytest.mark.parametrize(
    ("read", "start"),
    [
        (read_trace, ""),
        (read_trace, "1\n2\n"),
        (read_trace, "time_s,bw_mbps\n0,1\n1,2\n"),
        (read_trace, "delay 1ms\ndrop\n"),
        (read_measurement, ""),
        (read_measurement, PING),
        (read_measurement, "rtt_ms\n12\n13\n"),
    ],
)
def test_lines_that_hold_nothing(tmp_path, read, start, filler):
    with pytest.raises(InvalidInputError, match=r"holds no data|only comments and blank lines"):
        read(padded(tmp_path, start, filler))


@pytest.mark.parametrize(
    ("read", "start", "filler"),
    [
        (read_trace, '[{"duration_ms": 750, "bandwidth_kbps": 4000, "latency_ms": 20},', " "),
        (read_measurement, '{"round_trips": [', " "),
        (read_measurement, PING, "not a reply\n"),
    ],
)
def test_other_text_that_holds_nothing(tmp_path, read, start, filler):
    with pytest.raises(InvalidInputError, match="holds no data"):
        read(padded(tmp_path, start, filler))


def test_one_time_that_is_repeated(tmp_path):
    with pytest.raises(InvalidInputError, match="1 ms has more than the limit of 100000 deliveries"):
        read_trace(padded(tmp_path, "", "1\n"))


def test_a_map():
    with pytest.raises(InvalidInputError, match="holds no data"):
        open_map("map.gz", gzip.compress(b"a b 1\n" + b"\n" * MIB))


def test_a_capture(tmp_path):
    section = MAGIC + struct.pack("<IIHHqI", 28, 0x1A2B3C4D, 1, 0, -1, 28)
    (file := tmp_path / "empty.pcapng").write_bytes(section * 2000)
    with file.open("rb") as opened, pytest.raises(InvalidInputError, match="block at byte 28000"):
        list(read_capture(opened, file.name))


def test_a_long_file_with_a_blank_line_after_each_entry_is_read():
    trace = read_trace("t", content="".join(f"{ms}\n\n\n" for ms in range(1, 300_001)).encode())
    assert trace.kind == "deliveries"
