"""`make bench-fleet`: how long a roll-out takes, with the controller and every node on this one machine."""

import argparse
import os
import platform
import resource
import time

from tests.support.bundles import bundle_with
from tests.support.fleet import Fleet, running_fleet
from tests.support.report import print_table


def timed(fleet: Fleet, playbook: str, **variables: object) -> str:
    def controller_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began, used = time.monotonic(), controller_seconds()
    fleet.controller.root.run(fleet.command(playbook, "", "admin", variables), timeout=1800)
    return f"{time.monotonic() - began:.0f} s ({(controller_seconds() - used) / len(fleet.machines):.1f} s)"


def measure(suite: str, count: int) -> dict[str, str]:
    with running_fleet(suite, count) as fleet:
        later = bundle_with({"netconfigd/__init__.py": "\n"}, fleet.controller.directory / "later")
        return {
            "install": timed(fleet, "install"),
            "second run": timed(fleet, "install"),
            "change of policy": timed(fleet, "install", netconfig_policy={"limits": {"links": 50}}),
            "upgrade": timed(fleet, "install", netconfig_bundle=later),
            "uninstall": timed(fleet, "uninstall"),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-fleet ARGS=...")
    parser.add_argument("suite")
    parser.add_argument("--nodes", type=int, nargs="+", default=[3, 20], help="default: %(default)s")
    arguments = parser.parse_args()
    print(
        f"Linux {platform.release()}, {os.cpu_count()} cores, Debian {arguments.suite}. One run of each, with 20 forks."
    )
    print("Beside each time is the controller's CPU time for one node.", flush=True)
    columns = [measure(arguments.suite, count) for count in arguments.nodes]
    heading = ["", *(f"{count} nodes" for count in arguments.nodes)]
    print_table([heading, *([step, *(column[step] for column in columns)] for step in columns[0])])


if __name__ == "__main__":
    main()
