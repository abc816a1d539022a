"""Runs pytest on each named kernel, against the wheel that `make wheel` built."""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from tests.guest.kernels import IN_CI, KERNELS, Kernel
from tests.guest.qemu import GuestError, run_in_guest
from tests.support.installation import CHECKOUT, install_once, public_directory
from tests.support.slowness import SLOWNESS_VARIABLE

# A guest runs a thousand million instructions in each of its seconds, on one core.
_SLOWNESS = 4


def main() -> int:
    arguments = _parse_arguments()
    kernels = [KERNELS[name] for name in arguments.kernels]
    for kernel in kernels:
        kernel.fetch()
    with public_directory() as installations, ThreadPoolExecutor(arguments.jobs) as guests:
        # Here this takes seconds, and in a guest minutes. Only a foreign guest has to do it itself.
        install_once(installations / "plain")
        if arguments.with_tools:
            install_once(installations / "tools", "tools")
        verdicts = list(guests.map(partial(_test_on, arguments=arguments, installations=installations), kernels))
    print()
    for kernel, (_, verdict) in zip(kernels, verdicts, strict=True):
        print(f"Linux {kernel.release}: {verdict}")
    return 0 if all(has_passed for has_passed, _ in verdicts) else 1


def _test_on(kernel: Kernel, arguments: argparse.Namespace, installations: Path) -> tuple[bool, str]:
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "--color=no", f"--kernel={kernel.name}"]
    # Loading every plugin that is installed would take a guest longer than most tests.
    command += ["--disable-plugin-autoload", "-p", "timeout", "-p", "rerunfailures", f"--timeout={120 * _SLOWNESS}"]
    if not kernel.is_foreign:
        command.append(f"--programs={installations}/plain/bin")
        command += [f"--tools={installations}/tools/bin"] if arguments.with_tools else []
    # Guests that run side by side would mix their lines.
    log = CHECKOUT / "build/kernels" / f"{kernel.name}.log" if len(arguments.kernels) > 1 else None
    began = time.monotonic()
    with log.open("wb") if log else nullcontext() as console:
        try:
            status = run_in_guest(
                kernel,
                [*command, *arguments.pytest],
                environment={SLOWNESS_VARIABLE: str(_SLOWNESS), "LC_ALL": "C.UTF-8"},
                readable=[installations],
                console=console,
                seconds=60 * arguments.minutes,
            )
            verdict = f"FAILED with status {status}" if status else "passed"
        except GuestError as error:
            status, verdict = 1, f"FAILED, since {error}"
    if log:
        print(f"\nOn Linux {kernel.release}:\n{log.read_text(errors='replace')}", flush=True)
    return status == 0, f"{verdict} ({time.monotonic() - began:.0f} s)"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.guest")
    in_ci = [kernel.name for kernel in IN_CI]
    parser.add_argument("--kernels", nargs="+", choices=KERNELS, default=in_ci, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="guests at once (default: one for each core)")
    parser.add_argument("--minutes", type=float, default=20, help="each guest's limit (default: %(default)s)")
    parser.add_argument("--with-tools", action="store_true", help="also install the extra 'tools' beforehand")
    parser.add_argument("pytest", nargs="*", help="pytest's arguments, after --")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
