"""What a stretch of a run cost in CPU, and whether the link kept up during it."""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.bench.routes import Route


@dataclass(frozen=True)
class Sample:
    value: float
    emulator_cores: float
    machine_cores: float  # with the traffic's two ends, and the work that the kernel does for the emulator in them
    fidelity: str
    lost: int | None = None
    # What `value` is the median of.
    spread: Sequence[float] = ()
    note: str = ""
    others_fidelity: str = ""  # of the link that a second user floods
    stolen_seconds: float = 0  # for which a virtual machine's host kept a core from running

    @property
    def is_faithful(self) -> bool:
        """Only a netconfig link can say that it is not."""
        return not self.fidelity.startswith("degraded")


def metered(route: Route, run: Callable[[], float], warm_up: float = 0) -> Sample:
    """The fidelity leaves out the seconds of `warm_up`."""

    def clocks() -> tuple[float, float, float, float]:
        return time.monotonic(), sum(map(process_seconds, route.emulator_pids)), *_machine_seconds()

    route.reset_fidelity()
    if warm_up:
        threading.Timer(warm_up, route.reset_fidelity).start()
    before = clocks()
    value = run()
    elapsed, emulator, machine, stolen = (end - start for start, end in zip(before, clocks(), strict=True))
    return Sample(value, emulator / elapsed, machine / elapsed, route.fidelity(), stolen_seconds=stolen)


def process_seconds(pid: int) -> float:
    """From the process's own clock, since the ticks of /proc are too coarse for an idle one."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"cannot read the CPU time of process {pid}")
    return time.clock_gettime(clock.value)


def _machine_seconds() -> tuple[float, float]:
    """The time that its cores have worked, and the time that its host has kept them waiting."""
    user, nice, system, _idle, _iowait, irq, softirq, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    ticks = os.sysconf("SC_CLK_TCK")
    return (user + nice + system + irq + softirq) / ticks, stolen / ticks
