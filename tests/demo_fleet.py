"""`make demo-fleet`: a roll-out to three bare nodes over SSH, and then a user's experiment across them."""

import csv
import sys

from tests.support.fleet import CONTROLLER, Fleet, running_fleet
from tests.support.report import print_table

_COLUMNS = ("node", "profile", "result", "fidelity")


def show(fleet: Fleet, playbook: str, user: str, **variables: object) -> None:
    print(f"\n$ ansible-playbook -i hosts.yml --user {user} netconfig.emulator.{playbook}", flush=True)
    playing = fleet.controller.root.start(fleet.command(playbook, "", user, variables))
    assert playing.stdout is not None
    sys.stdout.writelines(playing.stdout)
    assert playing.wait() == 0, f"the playbook {playbook} failed"


def main() -> None:
    print(f"Booting three nodes of Debian {sys.argv[1]}.", flush=True)
    with running_fleet(sys.argv[1]) as fleet:
        fleet.controller.environment["ANSIBLE_DISPLAY_SKIPPED_HOSTS"] = "false"
        results = fleet.controller.directory / "results.csv"
        show(fleet, "install", "admin")
        show(fleet, "experiment", "alice", experiment_server=CONTROLLER, experiment_results=str(results))
        rows = csv.DictReader(results.read_text().splitlines())
        print_table([list(_COLUMNS), *([row[column] for column in _COLUMNS] for row in rows)])


if __name__ == "__main__":
    main()
