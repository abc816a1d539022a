"""`netconfig mahimahi`, which is also what mm-delay, mm-link and the other shells run."""

from __future__ import annotations

import os
import pwd
import shlex
import signal
import socket
import sys
import threading
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from ipaddress import IPv4Network, ip_address
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from netconfig.api.backend import Backend, find_backend
from netconfig.api.render import verdict_word
from netconfig.api.run_plan import Plan, RunSpec
from netconfig.api.run_watcher import CaptureJob
from netconfig.api.user_files import UserFiles
from netconfig.cli.arguments import Invocation
from netconfig.cli.printing import print_progress
from netconfig.cli.running import REPLY_SECONDS, Manner, exit_like, run_in_foreground
from netconfig.cli.sudo import hand_back_to_user
from netconfig.mahimahi.shells import LINK_NAMES, Shell, read_shell
from netconfig.shared import operations as ops
from netconfig.shared.errors import InvalidInputError, NetconfigError, quote
from netconfig.shared.flags import usage_error
from netconfig.shared.records import Report
from netconfig.shared.units import MILLISECOND

if TYPE_CHECKING:
    from netconfig.api.capture import Capture

# Below the directory that holds bin/netconfig.
FOLDER = "share/netconfig/mahimahi"

# A shell's own loopback is not shaped. The rest of 127/8 is, so that a node with no other address still has a base.
_OWN_LOOPBACK = IPv4Network("127.0.0.0/10")
_LOOPBACK_BASE = "127.64.0.1"
_IPV6_BEYOND_LOOPBACK = ("2000::/3", "fc00::/7", "fe80::/10")
_HEADER_BYTES = 20


def mahimahi(invocation: Invocation) -> int:
    if ("--bin" in invocation.flags) == bool(invocation.words):
        raise usage_error("'mahimahi' gives the folder of Mahimahi's commands: write 'netconfig mahimahi --bin'")
    if not invocation.words:
        folder = _find_folder()
        invocation.print({"bin": folder}, [folder])
        return 0
    program, arguments = invocation.words[0], invocation.after_dashes
    try:
        if (status := hand_back_to_user()) is not None:
            return status
        return _run_shell(program, read_shell(program, arguments), shlex.join([program, *arguments]))
    except NetconfigError as error:
        raise type(error)(error.code, f"{program}: {error}") from None


def _find_folder() -> str:
    for prefix in (Path(sys.argv[0]).resolve().parents[1], Path(sys.prefix)):
        if (prefix / FOLDER / "mm-delay").exists():
            return str(prefix / FOLDER)
    raise NetconfigError("not_installed", f"this installation has no {FOLDER}: install netconfig from its wheel")


def _run_shell(program: str, shell: Shell, command_line: str) -> int:
    if "MAHIMAHI_PASSTHROUGH_UNTIL_SIGNAL" in os.environ:
        raise usage_error("MAHIMAHI_PASSTHROUGH_UNTIL_SIGNAL is not supported: unset it")
    files = UserFiles(shell.words)
    files.tables |= shell.tables
    traces = {direction: _read_trace(side.trace, files) for direction, side in shell.sides.items()}
    networks = [*IPv4Network("0.0.0.0/0").address_exclude(_OWN_LOOPBACK), *_IPV6_BEYOND_LOOPBACK]
    spec = RunSpec(shell.words, shell.command or [_login_shell()], f"any@{','.join(map(str, networks))}", files=files)
    os.environ.setdefault("MAHIMAHI_BASE", _base_address())
    os.environ["MAHIMAHI_SHELL_PREFIX"] = os.environ.get("MAHIMAHI_SHELL_PREFIX", "") + shell.prompt
    os.environ["PROMPT_COMMAND"] = 'PS1="$MAHIMAHI_SHELL_PREFIX$PS1" PROMPT_COMMAND='
    cutoff = _Cutoff(min(times[-1] for times in traces.values()) / 1000 if shell.ends_with_trace else None)
    with ExitStack() as stack:
        backend = stack.enter_context(find_backend(REPLY_SECONDS, print_progress).for_runs(are_plain=True))
        logs = {way: stack.enter_context(_open_log(side.log)) for way, side in shell.sides.items() if side.log}
        if logs:
            writer = _LogWriter(backend, shell, command_line, logs, traces)
            spec = spec._replace(capture=CaptureJob(writer.write, _HEADER_BYTES))
        manner = Manner(summarise=lambda report: _verdict(program, report), on_start=cutoff.start)
        returncode = run_in_foreground(Plan(backend, spec), manner)
    return 0 if cutoff.has_struck else exit_like(returncode)


def _read_trace(path: str, files: UserFiles) -> array[int]:
    """Read a trace for the link, and return the milliseconds of its opportunities."""
    from netconfig.tools.traces.hints import Hints
    from netconfig.tools.traces.reading import read_trace

    trace = read_trace(path, Hints.from_flags({"--from": "mahimahi"}))
    ((sha256, recording),) = trace.recordings.items()
    files.tables[path] = trace.text
    files.recordings[sha256] = recording.size, recording.read
    files.note_source(path)
    return array("I", recording.read(0, recording.size))


def _open_log(path: str) -> TextIO:
    try:
        return open(path, "w", encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        message = f"cannot write the log {quote(path)} ({error.strerror}): name a file that you may write"
        raise InvalidInputError("bad_file", message) from None


def _login_shell() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    return "/bin/sh"


def _base_address() -> str:
    """Return an address of the node's own. A server on 0.0.0.0 answers from it, which it would not from 127/8."""
    import fcntl

    get_address = 0x8915
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                address = ip_address(fcntl.ioctl(probe, get_address, os.fsencode(name).ljust(40, b"\0"))[20:24])
                if not address.is_loopback:
                    # This sends nothing, and fails if the address is not in use.
                    probe.connect((str(address), 9))
                    return str(address)
    return _LOOPBACK_BASE


def _verdict(program: str, report: Report) -> list[str]:
    link = report.link
    reasons = "; ".join(link.fidelity_reasons) or ("the emulator kept up" if link.matched else "nothing was sent")
    kept = f"report {report.id}" if report.mode == "service" else f"mode {report.mode}"
    return [f"{program}: fidelity {verdict_word(link.fidelity, matched=link.matched)}: {reasons} ({kept})"]


class _LogWriter:
    def __init__(
        self, backend: Backend, shell: Shell, command_line: str, files: dict[str, TextIO], traces: dict[str, array[int]]
    ) -> None:
        self._backend = backend
        self._shell = shell
        self._command_line = command_line
        self._files = files
        self._traces = traces

    def write(self, capture: Capture, is_done: Callable[[], bool]) -> None:
        from netconfig.mahimahi.link_log import LinkLog
        from netconfig.tools.pcapng import CapturedPacket

        pipes = self._backend.call(ops.FetchReport(run=capture.run)).report.link.pipes
        logs = {}
        for direction, file in self._files.items():
            trace = pipes[direction].trace
            began_ns = round((trace.started or 0) * 1e9) if trace else 0
            logs[direction] = LinkLog(file, self._header(direction, began_ns), self._traces[direction], began_ns)
        last_ns, capture.with_held = 0, True
        for batch in capture.batches(is_done):
            last_ns = batch[-1].time_ns if batch else last_ns
            for direction, log in logs.items():
                log.add(each for each in batch if isinstance(each, CapturedPacket) and each.direction == direction)
        for log in logs.values():
            log.finish(last_ns)
        if capture.missed:
            message = f"the logs lack {capture.missed} packets that came too fast: take the figures from the report"
            raise NetconfigError("capture_ended", message)

    def _header(self, direction: str, began_ns: int) -> list[str]:
        side = self._shell.sides[direction]
        lines = [
            f"mahimahi mm-link ({LINK_NAMES[direction].capitalize()}) [{side.trace}] > {side.log}",
            f"command line: {self._command_line}",
            f"queue: {side.queue}",
            f"init timestamp: {began_ns // MILLISECOND}",
            "base timestamp: 0",
            f"mahimahi config: {os.environ['MAHIMAHI_SHELL_PREFIX']}",
        ]
        return [" ".join(line.splitlines()) for line in lines]


class _Cutoff:
    """Hangs up on all processes of the shell after so many seconds, for --once."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self.has_struck = False

    def start(self, pid: int) -> None:
        if self._seconds is not None:
            timer = threading.Timer(self._seconds, self._strike, [pid])
            timer.daemon = True
            timer.start()

    def _strike(self, pid: int) -> None:
        own, of_shell = _cgroup_of(os.getpid()), _cgroup_of(pid)
        if of_shell is None:
            return
        self.has_struck = True
        # A command that has yet to join its run is still in our own cgroup, with others' processes.
        others = [] if of_shell == own else map(int, filter(str.isdigit, os.listdir("/proc")))
        # Parents first, or a script would go on to its next command.
        for each in [pid, *sorted(other for other in others if f"{_cgroup_of(other)}/".startswith(f"{of_shell}/"))]:
            with suppress(OSError):
                os.kill(each, signal.SIGHUP)


def _cgroup_of(pid: int) -> str | None:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::")[2].strip()
    return None
