"""Runs a command as if the kernel lacked a feature: `python lesser_kernel.py bpf|tcx COMMAND...`

A seccomp filter gives the answers of a kernel without it.
"""

import ctypes
import errno
import os
import platform
import struct
import sys

BPF_SYSCALL = {"x86_64": 321, "aarch64": 280}
BPF_LINK_CREATE = 28
LOAD, SKIP_UNLESS_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL_WITH, ALLOW = 0x00050000, 0x7FFF0000
SYSCALL_NUMBER, FIRST_ARGUMENT = 0, 16
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2


def refuse(conditions: list[tuple[int, int]], error: int) -> None:
    """Fails each system call whose fields have all the given values."""
    program = []
    for index, (field, value) in enumerate(conditions):
        to_allow = 2 * (len(conditions) - index) - 1
        program += [(LOAD, 0, 0, field), (SKIP_UNLESS_EQUAL, 0, to_allow, value)]
    program += [(RETURN, 0, 0, FAIL_WITH | error), (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, header) != 0:
        raise OSError(ctypes.get_errno(), "cannot install the seccomp filter")


def main() -> None:
    feature, *command = sys.argv[1:]
    is_bpf = (SYSCALL_NUMBER, BPF_SYSCALL[platform.machine()])
    refusals = {"bpf": ([is_bpf], errno.ENOSYS), "tcx": ([is_bpf, (FIRST_ARGUMENT, BPF_LINK_CREATE)], errno.EINVAL)}
    refuse(*refusals[feature])
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
