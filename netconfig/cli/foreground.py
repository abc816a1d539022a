"""Runs a command so that, to the shell and the terminal, we are the command: its signals, its stops, its death.

The command stays in our process group, as pipelines and scripts need. So a signal to the group has reached it already,
and only a signal to us alone is passed on.
"""

from __future__ import annotations

import errno
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_FAULTS = {signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV}
_HANDLED = signal.valid_signals() - _FAULTS - {signal.SIGKILL, signal.SIGSTOP}
_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, *_STOPS}
_ENDINGS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_SI_KERNEL = 0x80
_PR_SET_PDEATHSIG = 1


class Foreground:
    """Forks, calls `prepare` in the child and executes the command there.

    `prepare` gives what to add to the environment, or None if the command must not run.

    From then on this process takes its signals only through `wait` and `pause`.
    """

    def __init__(self, command: list[str], prepare: Callable[[], dict[str, str] | None]) -> None:
        environment = _callers_environment()
        die_with_parent = _parent_death_request()
        self._failures, failures = os.pipe()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)
        # Were it ignored, the kernel would throw the exit status away.
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.pid = os.fork()
        if self.pid == 0:
            try:
                die_with_parent()
                _restore_signals(ignore_children=on_child == signal.SIG_IGN)
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                if (added := prepare()) is not None:
                    environment |= {name.encode(): value.encode() for name, value in added.items()}
                    # Only now, so that a backend that hangs up is an error and not a death.
                    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                    _execute(command, environment)
            except OSError as error:
                os.write(failures, bytes([error.errno or errno.EINVAL]))
            finally:
                os._exit(1)
        os.close(failures)

    def wait(self) -> int:
        """Return the exit status, or minus the fatal signal. Raise OSError if the command could not be executed."""
        witness = _Witness()
        try:
            status = self._relay(witness)
        finally:
            witness.dismiss()
        with open(self._failures, "rb") as failures:
            if number := failures.read(1):
                raise OSError(number[0], os.strerror(number[0]))
        return os.waitstatus_to_exitcode(status)

    def _relay(self, witness: _Witness) -> int:
        stopped_by, asked_to_stop = 0, False
        while True:
            received = signal.sigwaitinfo(_HANDLED)
            if received.si_signo != signal.SIGCHLD:
                if not self._has_reached_command(received, witness):
                    with suppress(OSError):
                        os.kill(self.pid, received.si_signo)
                if received.si_signo in _STOPS or received.si_signo == signal.SIGCONT:
                    asked_to_stop = received.si_signo in _STOPS
            changed, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if changed and not os.WIFSTOPPED(status) and not os.WIFCONTINUED(status):
                return status
            if changed:
                stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else 0
            # Whoever stops the command alone will continue it alone, and would leave us stopped for good.
            if stopped_by and asked_to_stop:
                _take_default_action(stopped_by)
                stopped_by, asked_to_stop = 0, False
            elif stopped_by in _STOPS and _has_terminal() and signal.SIGCONT not in signal.sigpending():
                # An editor that reads Ctrl-Z as a key may stop only itself, and the shell must still see that.
                _take_default_action(stopped_by)
                stopped_by = 0

    def _has_reached_command(self, received: signal.struct_siginfo, witness: _Witness) -> bool:
        from_terminal = received.si_code == _SI_KERNEL and received.si_signo in _FROM_TERMINAL
        to_group = witness.has_seen(received.si_signo) or from_terminal
        return to_group and os.getpgid(self.pid) == os.getpgrp()


class _Witness:
    """An idle process in our group, with signals blocked. One that is pending there was sent to the whole group.

    It is `cat`, so that killing netconfig by name does not look like that. It ends with us, when its input does.
    """

    def __init__(self) -> None:
        self._process = self._spawn()
        self._seen = 0

    def has_seen(self, number: int) -> bool:
        if not self._process:
            return False
        try:
            with open(f"/proc/{self._process[0]}/status", "rb") as status:
                pending = next((int(line.split()[1], 16) for line in status if line.startswith(b"ShdPnd:")), 0)
        except OSError:
            return False
        self._seen |= pending
        if pending:
            # Nothing clears a pending signal from outside, so a new witness takes over.
            successor = self._spawn()
            self.dismiss()
            self._process = successor
        seen = bool(self._seen >> (number - 1) & 1)
        # We got the others too, unless a later signal has cancelled them.
        self._seen &= sum(1 << (other - 1) for other in signal.sigpending() if other != number)
        return seen

    def dismiss(self) -> None:
        if self._process:
            pid, lifeline = self._process
            os.close(lifeline)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    @staticmethod
    def _spawn() -> tuple[int, int] | None:
        reading, lifeline = os.pipe()
        streams = [
            (os.POSIX_SPAWN_DUP2, reading, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        try:
            return os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=streams), lifeline
        except OSError:
            # The terminal's signals are still told apart without one.
            os.close(lifeline)
            return None
        finally:
            os.close(reading)


def pause(seconds: float) -> None:
    """Sleep, and raise InterruptedError if someone wants us to end."""
    received = signal.sigtimedwait(_ENDINGS, seconds)
    if received and signal.getsignal(received.si_signo) != signal.SIG_IGN:
        raise InterruptedError


def die_by(number: int) -> NoReturn:
    """End as the command did, since a shell stops its script only for a child that the signal killed."""
    import resource

    # Our core would overwrite the command's.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _take_default_action(number)
    os._exit(128 + number)


def _take_default_action(number: int) -> None:
    with suppress(OSError, ValueError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, {number}))


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _restore_signals(*, ignore_children: bool) -> None:
    """Undo what Python and we have changed."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if ignore_children:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def _parent_death_request() -> Callable[[], None]:
    """Return a function that has the kernel kill its caller when we die, since we cannot pass SIGKILL on.

    Some Pythons lack ctypes, and do without.
    """
    try:
        import ctypes
    except ImportError:
        return lambda: None
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def request() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    return request


def _callers_environment() -> dict[bytes, bytes]:
    """Return the environment that we were given, without the LC_CTYPE that Python sets in the C locale."""
    environment = dict(os.environb)
    with suppress(OSError), open("/proc/self/environ", "rb") as original:
        entries = original.read().split(b"\0")
        environment.pop(b"LC_CTYPE", None)
        environment.update(entry.partition(b"=")[::2] for entry in entries if entry.startswith(b"LC_CTYPE="))
    return environment


def _execute(command: list[str], environment: dict[bytes, bytes]) -> NoReturn:
    """Search as a shell does: past directories that we may not read, and with sh for a script that has no #! line."""
    name = command[0]
    paths = [name] if "/" in name else [os.path.join(directory or ".", name) for directory in os.get_exec_path()]
    failure = OSError(errno.ENOENT, "not found")
    for path in paths:
        if "/" not in name and not os.path.isfile(path):
            continue
        try:
            os.execve(path, command, environment)
        except OSError as error:
            failure = error
            if error.errno == errno.ENOEXEC and _is_text(path):
                os.execve("/bin/sh", ["sh", path, *command[1:]], environment)
    raise failure


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.readline(256)
