"""What a process holds, as the kernel counts it."""

import ctypes
import os
import platform
import re
import struct
import time
from contextlib import suppress
from pathlib import Path

from tests.support.checks import wait_until
from tests.support.lesser_kernel import BPF_SYSCALL

_MAP_GET_NEXT_KEY, _MAP_GET_FD_BY_ID = 4, 14
# Arrays never grow, and LRU maps forget by themselves.
_HASH_MAP = 1
_libc = ctypes.CDLL(None, use_errno=True)


def heap_kib(pid: int) -> int:
    return fields_of(Path(f"/proc/{pid}/status"))["RssAnon"]


def peak_resident_kib(pid: int) -> int:
    return fields_of(Path(f"/proc/{pid}/status"))["VmHWM"]


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def settled_descriptors(pid: int) -> int:
    """A daemon opens some just after it says that it is ready, and closes a connection just after its last reply."""

    def steady_count() -> int:
        first = descriptors(pid)
        time.sleep(0.2)
        return first if first == descriptors(pid) else 0

    return wait_until("the count of descriptors has settled", steady_count)


def wait_for_descriptors(pid: int, at_most: int) -> None:
    __tracebackhide__ = True
    wait_until(f"{descriptors(pid)} descriptors are at most {at_most}", lambda: descriptors(pid) <= at_most)


def thread_statuses(pid: int) -> dict[int, dict[str, str]]:
    """By id, in the order of their start."""
    statuses = {}
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(FileNotFoundError, ProcessLookupError):  # A connection's thread may end meanwhile.
            text = Path(f"/proc/{pid}/task/{thread}/status").read_text()
            statuses[int(thread)] = dict(re.findall(r"^(\w+):\t(.*)$", text, re.MULTILINE))
    return statuses


def threads_named(pid: int, name: str) -> list[int]:
    return [thread for thread, status in thread_statuses(pid).items() if status["Name"] == name]


def hash_map_entries(pid: int) -> dict[int, int]:
    """By the id of each eBPF hash map that the process has open."""
    entries = {}
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):  # A connection may close meanwhile.
            info = fields_of(file)
            if info.get("map_type") == _HASH_MAP:
                entries[info["map_id"]] = _count_keys(info["map_id"], info["key_size"])
    return entries


def fields_of(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"^(\w+):\s+(\d+)", file.read_text(), re.MULTILINE)}


def _count_keys(map_id: int, key_size: int) -> int:
    descriptor = bpf(_MAP_GET_FD_BY_ID, struct.pack("3I", map_id, 0, 0))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), f"cannot open map {map_id}")
    key = ctypes.create_string_buffer(key_size)
    address, keys = ctypes.addressof(key), 0
    while bpf(_MAP_GET_NEXT_KEY, struct.pack("IQQ", descriptor, address if keys else 0, address)) == 0:
        keys += 1
    os.close(descriptor)
    return keys


def bpf(command: int, attributes: bytes) -> int:
    return int(_libc.syscall(BPF_SYSCALL[platform.machine()], command, attributes, len(attributes)))
