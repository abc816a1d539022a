"""The calls for namespaces, which Python 3.10 lacks. A failure is an OSError."""

import ctypes
import os

NEW_MOUNT, NEW_UTS, NEW_USER, NEW_NET = 0x20000, 0x4000000, 0x10000000, 0x40000000
BIND = 0x1000

_LIBC = ctypes.CDLL(None, use_errno=True)
_DETACH = 2
_NET_ADMIN, _NET_RAW = 12, 13


def unshare(kinds: int) -> None:
    _check(_LIBC.unshare(kinds))


def enter(namespace: int, kind: int) -> None:
    _check(_LIBC.setns(namespace, kind))


def mount(source: str, target: str, kind: str = "", flags: int = 0) -> None:
    _check(_LIBC.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None))


def unmount(target: str) -> None:
    _check(_LIBC.umount2(os.fsencode(target), _DETACH))


def keep_network_capabilities() -> None:
    """Keep CAP_NET_ADMIN and CAP_NET_RAW across exec. They count only within the user namespace."""
    version_3, ambient, raise_one = 0x20080522, 47, 2
    held = 1 << _NET_ADMIN | 1 << _NET_RAW
    _check(_LIBC.capset((ctypes.c_uint32 * 2)(version_3, 0), (ctypes.c_uint32 * 6)(held, held, held)))
    for capability in (_NET_ADMIN, _NET_RAW):
        _check(_LIBC.prctl(ambient, *map(ctypes.c_ulong, (raise_one, capability, 0, 0))))


def _check(result: int) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
