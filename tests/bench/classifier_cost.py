"""The time that the kernel spends in eBPF programs, by its own account."""

import ctypes
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.resources import bpf, fields_of

_LOAD, _TEST_RUN, _ENABLE_STATS = 5, 10, 32
_CLASSIFIER = 3
_RETURN_ZERO = bytes.fromhex("b7000000000000009500000000000000")


@contextmanager
def metering() -> Iterator[Callable[[int, Callable[[], object]], float]]:
    """Give a function that runs a job, and gives the mean ns of the programs that a process holds.

    The account reads the clock twice. What that shows for a program that does nothing is taken off.
    """
    switch = bpf(_ENABLE_STATS, bytes(4))
    assert switch >= 0, "the kernel keeps no account of eBPF programs"
    try:
        overhead = _of_nothing()
        yield lambda pid, job: _mean_ns(pid, job) - overhead
    finally:
        os.close(switch)


def _mean_ns(pid: int, job: Callable[[], object]) -> float:
    def totals() -> tuple[int, int]:
        programs = {}
        for file in Path(f"/proc/{pid}/fdinfo").iterdir():
            with suppress(FileNotFoundError):
                if "run_cnt" in (info := fields_of(file)):
                    programs[info["prog_id"]] = info
        return sum(each["run_time_ns"] for each in programs.values()), sum(
            each["run_cnt"] for each in programs.values()
        )

    before = totals()
    job()
    time_ns, runs = (end - start for start, end in zip(before, totals(), strict=True))
    return time_ns / runs


def _of_nothing() -> float:
    code, licence, frame = (ctypes.create_string_buffer(each) for each in (_RETURN_ZERO, b"BSD", bytes(64)))
    program = bpf(_LOAD, struct.pack("IIQQ", _CLASSIFIER, 2, ctypes.addressof(code), ctypes.addressof(licence)))
    run = struct.pack("4I2Q2I", program, 0, 64, 0, ctypes.addressof(frame), 0, 1_000_000, 0)
    try:
        return _mean_ns(os.getpid(), lambda: bpf(_TEST_RUN, bytes(bytearray(run))))
    finally:
        os.close(program)
