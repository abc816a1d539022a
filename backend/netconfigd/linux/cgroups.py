"""The cgroups of runs: made below the caller's own, so that a batch system's limits and clean-up still apply.

A user who was delegated a subtree names its directories, and can remove ours and make another in its place. So every
path is walked one name at a time without leaving the cgroup file system, and a cgroup is known by its inode.
"""

import errno
import os
import re
import secrets
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from urllib.parse import quote, unquote_to_bytes

from netconfigd.errors import RequestError

NAME_PREFIX = "netconfig-run-"
# The classifier looks no deeper for a socket's owner.
MAX_DEPTH = 31

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# A command that forks as fast as it is moved must not hold the backend.
_HAND_BACK_ROUNDS = 5
_MAX_DESCENDANTS = 1000


@dataclass(frozen=True)
class Cgroup:
    """A cgroup, by its path and its inode.

    `path` is as /proc/PID/cgroup gives it, percent-encoded, since its names can be any bytes. `id` is the inode, or
    None for a cgroup that may not have been made yet.
    """

    path: str
    id: int | None


def mount_point() -> str:
    return os.fsdecode(_mount()[0])


def find(path: str) -> Cgroup | None:
    """Return the cgroup at a path such as /machine.slice/box.scope, if there is one."""
    names = _names(os.fsencode(path))
    with suppress(OSError, ValueError, RequestError), _walk(names) as steps:
        return _cgroup(names, steps[-1])
    return None


def lineage(pid: int) -> list[Cgroup]:
    """Return a process's cgroup and then its ancestors, or nothing if it has gone."""
    with suppress(OSError, RequestError):
        names = _membership(_read(f"/proc/{pid}/cgroup"))
        # What is too deep to walk still belongs to its ancestors.
        with _walk(names[:MAX_DEPTH]) as steps:
            above = min(len(names), MAX_DEPTH) + 1 - len(steps)
            return [_cgroup(names[: above + depth], step) for depth, step in enumerate(steps)][::-1]
    return []


def path_of(pid: int) -> str | None:
    with suppress(OSError, RequestError):
        return os.fsdecode(b"/" + b"/".join(_membership(_read(f"/proc/{pid}/cgroup"))))
    return None


def start_of(pid: int) -> str:
    """Return what tells a process from any other with its pid, in any boot. One that has ended gives nothing."""
    try:
        return _started(_read(f"/proc/{pid}/stat"))
    except OSError:
        return ""


def is_later(started: str, other: str) -> bool:
    """Compare two results of `start_of`, to the kernel's tick."""
    return int(started.rpartition(":")[2]) > int(other.rpartition(":")[2])


def is_outside(pid: int, cgroup: Cgroup) -> bool:
    """Say whether a process is known to be neither in that cgroup nor below it."""
    with suppress(OSError, RequestError):
        names = _decode(cgroup)
        return _membership(_read(f"/proc/{pid}/cgroup"))[: len(names)] != names
    return False


def members(cgroup: Cgroup) -> list[int]:
    """Return the processes in a run's cgroup and below it."""
    pids: list[int] = []
    with suppress(OSError, RequestError), _reopen(cgroup) as (_, directory):
        for _, _, _, below in islice(os.fwalk(dir_fd=directory), _MAX_DESCENDANTS):
            pids += _members(below)
    return pids


def kill(cgroup: Cgroup) -> None:
    """Kill the processes in a run's cgroup and below it."""
    with suppress(OSError, RequestError), _reopen(cgroup) as (_, directory):
        with _opened("cgroup.kill", directory, os.O_WRONLY | os.O_NOFOLLOW) as switch:
            os.write(switch, b"1")
        return
    # Linux has that file since 5.14.
    for pid in members(cgroup):
        with suppress(OSError), _opened(f"/proc/{pid}", None) as process:
            # The list is a moment old, and the pid may be another's by now. The descriptor stays this one's.
            if not is_outside(pid, cgroup):
                signal.pidfd_send_signal(process, signal.SIGKILL)


@cache
def boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id").decode().strip()


def make(named: Cgroup) -> Cgroup:
    """Make a cgroup from `Process.name_cgroup`. It is root's, so its user cannot put others in it."""
    names = _decode(named)
    try:
        with _walk(names[:-1]) as steps:
            os.mkdir(names[-1], 0o755, dir_fd=steps[-1])
            with _opened(names[-1], steps[-1]) as directory:
                if os.fstat(directory).st_uid != os.geteuid():
                    raise _refusal("the run's cgroup was replaced as it was made: leave it alone, and try again")
                # Whatever our umask, programs read their own cgroup to learn their limits.
                os.fchmod(directory, 0o755)
                return _cgroup(names, directory)
    except OSError as error:
        raise _cannot("make a cgroup below yours", error) from None


def remove(cgroup: Cgroup) -> bool:
    """Hand a cgroup's processes back to its parent, and remove it. Return False if it must be tried again later."""
    try:
        with _reopen(cgroup) as (parent, directory):
            for _ in range(_HAND_BACK_ROUNDS):
                for pid in _members(directory):
                    _hand_back(pid, cgroup, parent)
                _remove_empty_descendants(directory)
                with suppress(OSError):
                    os.rmdir(_decode(cgroup)[-1], dir_fd=parent)
                    return True
    except (FileNotFoundError, RequestError):
        return True
    except OSError as error:
        return error.errno == errno.ENODEV
    return False


class Process:
    """The caller, held by its directory in /proc, which never comes to mean a later process with the same pid.

    `started` is what `start_of` gave when it connected.
    """

    def __init__(self, pid: int, uid: int, started: str | None) -> None:
        self.pid = pid
        self._uid = uid
        try:
            self._directory = os.open(f"/proc/{pid}", _DIRECTORY)
        except OSError:
            raise _not_the_caller() from None
        try:
            self.started = self._verify()
            if self.started != started:
                raise _not_the_caller()
        except BaseException:
            os.close(self._directory)
            raise

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._directory)

    def name_cgroup(self) -> Cgroup:
        """Choose a path for a new child of the process's cgroup."""
        try:
            names = [*self._cgroup_names(), f"{NAME_PREFIX}{secrets.token_hex(6)}".encode()]
        except OSError:
            raise _not_the_caller() from None
        if len(names) > MAX_DEPTH:
            raise _refusal(f"a run's cgroup would be {len(names)} deep, and the limit is {MAX_DEPTH}: nest less")
        return Cgroup(_encode(names), None)

    def move_to(self, cgroup: Cgroup) -> None:
        """Move the process into a cgroup from `make`."""
        try:
            with _reopen(cgroup) as (_, directory):
                # A batch system may have moved it since, and must not be undone.
                if self._cgroup_names() != _decode(cgroup)[:-1]:
                    raise _refusal("your process changed its cgroup while the run was starting: try again")
                self._verify()
                _move(self.pid, directory)
                # The kernel takes only a number here. If it is still this process's, it was so all along.
                try:
                    _read("stat", self._directory)
                except OSError:
                    _return_strangers(directory)
                    raise _not_the_caller() from None
        except OSError as error:
            raise _cannot("move your process into a cgroup of its own", error) from None

    def _cgroup_names(self) -> list[bytes]:
        return _membership(_read("cgroup", self._directory))

    def _verify(self) -> str:
        try:
            status, started = _read("status", self._directory), _started(_read("stat", self._directory))
        except OSError:
            raise _not_the_caller() from None
        line = next(line for line in status.split(b"\n") if line.startswith(b"Uid:"))
        real, effective, saved = map(int, line.split()[1:4])
        # A caller that has since run a set-uid program is no longer only its user's.
        if not started or effective != self._uid or (self._uid != 0 and not real == saved == self._uid):
            raise _not_the_caller()
        return started


@cache
def _mount() -> tuple[bytes, list[bytes]]:
    """Return where cgroup2 is mounted, and the cgroup that shows there. The widest view wins."""
    found = []
    for line in _read("/proc/self/mountinfo").split(b"\n"):
        fields, _, kind = line.partition(b" - ")
        if kind.startswith(b"cgroup2 "):
            root, place = (_unescape(field) for field in fields.split(b" ")[3:5])
            # A mount that a later one hides is still listed.
            if b".." not in _names(root) and os.path.exists(place + b"/cgroup.controllers"):
                found.append((place, _names(root)))
    if not found:
        raise _refusal(
            "this node has no cgroup v2 file system, which a run needs: use a standing link, or have the "
            "administrator mount it, as with 'mount -t cgroup2 none /sys/fs/cgroup/unified'"
        )
    return min(found, key=lambda mount: len(mount[1]))


def _unescape(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)


@contextmanager
def _walk(names: list[bytes]) -> Iterator[list[int]]:
    """Open each directory from the mount down to the named cgroup."""
    place, root = _mount()
    if names[: len(root)] != root or b".." in names or len(names) > MAX_DEPTH:
        raise _refusal("your cgroup is outside those that netconfigd can see: tell the administrator")
    with ExitStack() as stack:
        steps = [stack.enter_context(_opened(place, None))]
        for name in names[len(root) :]:
            steps.append(stack.enter_context(_opened(name, steps[-1])))
            if os.fstat(steps[-1]).st_dev != os.fstat(steps[0]).st_dev:
                raise OSError(errno.EXDEV, "another file system is mounted over it")
        yield steps


@contextmanager
def _reopen(cgroup: Cgroup) -> Iterator[tuple[int, int]]:
    """Open the parent of a run's cgroup, and the cgroup."""
    names = _decode(cgroup)
    with _walk(names) as steps:
        is_ours = len(steps) > 1 and names[-1].startswith(NAME_PREFIX.encode())
        if not is_ours or cgroup.id not in (None, os.fstat(steps[-1]).st_ino):
            raise FileNotFoundError(errno.ENOENT, "the cgroup was removed")
        yield steps[-2], steps[-1]


@contextmanager
def _opened(name: bytes | str, parent: int | None, flags: int = _DIRECTORY) -> Iterator[int]:
    descriptor = os.open(name, flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _read(name: str, directory: int | None = None) -> bytes:
    with _opened(name, directory, os.O_RDONLY) as descriptor, open(descriptor, "rb", closefd=False) as file:
        return file.read()


def _members(directory: int) -> list[int]:
    # A process outside our pid namespace is listed as 0, which when written would mean ourselves.
    return [pid for pid in map(int, _read("cgroup.procs", directory).split()) if pid]


def _move(pid: int, directory: int) -> None:
    with _opened("cgroup.procs", directory, os.O_WRONLY | os.O_NOFOLLOW) as descriptor:
        os.write(descriptor, b"%d" % pid)


def _hand_back(pid: int, cgroup: Cgroup, parent: int) -> None:
    with suppress(OSError, RequestError), _opened(f"/proc/{pid}", None) as process:
        # The list is a moment old, and the pid may be another's by now.
        if _membership(_read("cgroup", process)) == _decode(cgroup):
            _move(pid, parent)


def _return_strangers(directory: int) -> None:
    """Undo the move of a process that got the caller's pid in the last instant. So young, it was with its parent."""
    for pid in _members(directory):
        with suppress(OSError, RequestError):
            parent_pid = int(_stat_fields(_read(f"/proc/{pid}/stat"))[1])
            with _walk(_membership(_read(f"/proc/{parent_pid}/cgroup"))) as steps:
                _move(pid, steps[-1])


def _remove_empty_descendants(directory: int) -> None:
    """Remove the cgroups that root's command has made. A nested run's is spared, since it starts out empty."""
    found: list[str] = []
    for path, children, _, _ in os.fwalk(dir_fd=directory):
        is_enough = path.count("/") >= MAX_DEPTH or len(found) >= _MAX_DESCENDANTS
        children[:] = [] if is_enough else [name for name in children if not name.startswith(NAME_PREFIX)]
        found += (f"{path}/{name}" for name in children)
    for path in reversed(found):
        with suppress(OSError):
            os.rmdir(path, dir_fd=directory)


def _membership(listing: bytes) -> list[bytes]:
    for line in listing.split(b"\n"):
        if line.startswith(b"0::"):
            return _names(line[3:])
    _mount()
    raise _refusal("your process is in no cgroup of version 2: tell the administrator")


def _stat_fields(stat: bytes) -> list[bytes]:
    # The program's name comes first, and may hold spaces and brackets.
    return stat.rpartition(b")")[2].split()


def _started(stat: bytes) -> str:
    fields = _stat_fields(stat)
    state = fields[0]
    threads = int(fields[17])
    ticks = int(fields[19])
    # A program whose first thread has ended shows as a zombie while the others go on.
    if state in b"ZX" and threads <= 1:
        return ""
    return f"{boot_id()}:{ticks}"


def _names(path: bytes) -> list[bytes]:
    return [name for name in path.split(b"/") if name not in (b"", b".")]


def _decode(cgroup: Cgroup) -> list[bytes]:
    return _names(unquote_to_bytes(cgroup.path))


def _encode(names: list[bytes]) -> str:
    return quote(b"/" + b"/".join(names), safe="/@:")


def _cgroup(names: list[bytes], directory: int) -> Cgroup:
    return Cgroup(_encode(names), os.fstat(directory).st_ino)


def _cannot(action: str, error: OSError) -> RequestError:
    advice = {
        errno.EAGAIN: "yours is at its cgroup.max.depth or cgroup.max.descendants, so end a run or have that raised",
        errno.EOPNOTSUPP: "yours is threaded, so start the run from an ordinary cgroup",
        errno.EROFS: "netconfigd sees the cgroups read-only, which the administrator must change",
    }.get(error.errno or 0, "try again, and if this lasts, tell the administrator")
    return _refusal(f"cannot {action} ({error.strerror}): {advice}")


def _not_the_caller() -> RequestError:
    return _refusal(
        "the process that asked for the run has ended, changed its user, or is hidden from netconfigd: "
        "start the run with 'netconfig run', through the node's socket"
    )


def _refusal(message: str) -> RequestError:
    return RequestError("not_permitted", message)
