"""A sweep's directory. Each attempt at a trial has trials/ID/NUMBER, and counts once its outcome is there."""

import fcntl
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from netconfig.api.output_file import OutputFile
from netconfig.shared.errors import InvalidInputError, quote
from netconfig.sweep.design import Design, Trial

Status = Literal["ok", "degraded", "failed"]

_OUTCOME = "outcome.json"


@dataclass(frozen=True)
class Outcome:
    """What came of one attempt. `problem` says why it is not ok."""

    status: Status
    problem: str
    exit_status: int | None
    matched: bool
    started: str
    node: str
    # What the link's words came to, without the seeds.
    link: str
    figures: dict[str, float]


class Directory:
    def __init__(self, path: str) -> None:
        self.name = path
        self.path = Path(path).absolute()
        self._trials = self.path / "trials"

    def create(self) -> None:
        """Make it, unless it holds another's files under the names that a sweep would overwrite."""
        if not self._trials.is_dir() and any((self.path / name).exists() for name in ("trials.csv", "summary.csv")):
            raise _refusal(self.name, "it has a trials.csv or a summary.csv that is no sweep's: name another")
        try:
            self._trials.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._trials).close()
        except OSError as error:
            raise _refusal(self.name, f"it cannot be written ({error.strerror}): name another") from None

    def attempt_path(self, trial: Trial, number: int) -> Path:
        return self._trials / trial.id / str(number)

    def outcomes(self, trial: Trial) -> list[Outcome]:
        found = []
        for number in itertools.count(1):
            path = self.attempt_path(trial, number) / _OUTCOME
            try:
                fields = json.loads(path.read_bytes())
                found.append(Outcome(**{name: fields[name] for name in Outcome.__annotations__}))
            except FileNotFoundError:
                break
            except (LookupError, TypeError, ValueError):
                raise _refusal(str(path), "it is damaged: remove its trial's directory, to run that again") from None
        return found

    def save(self, trial: Trial, number: int, outcome: Outcome) -> None:
        about = {"setting": trial.setting, "repeat": trial.repeat}
        OutputFile(self.attempt_path(trial, number) / _OUTCOME, "outcome").write_json(about | asdict(outcome))

    @contextmanager
    def locking(self, trial: Trial | None = None) -> Iterator[None]:
        """Keep other sweeps in this directory from a trial or, without one, from the tables."""
        place = self._trials / trial.id if trial else self._trials
        place.mkdir(exist_ok=True)
        with open(place / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def replace_figures(self, images: dict[str, bytes]) -> None:
        """Write them, and remove those of an earlier sweep. The user's own files there stay."""
        folder = self.path / "figures"
        folder.mkdir(exist_ok=True)
        listing = folder / ".drawn"
        earlier = listing.read_text().split() if listing.exists() else []
        for name in set(earlier).intersection(os.listdir(folder)) - images.keys():
            (folder / name).unlink()
        listing.write_text("\n".join(images))
        for name, image in images.items():
            OutputFile(folder / name, "figure").write([image])

    def count_others(self, design: Design) -> int:
        """Count the trials here that the design does not ask for."""
        return len({name for name in os.listdir(self._trials) if name[0] != "."} - {each.id for each in design.trials})

    def take_from(self, part: "Directory", design: Design) -> None:
        """Copy each trial that another directory has got further with."""
        if not part._trials.is_dir():
            raise _refusal(part.name, "it is not a sweep's: name the directory that a shard has written")
        for trial in design.trials:
            own, theirs = self.outcomes(trial), part.outcomes(trial)
            if own and own[-1].status == "ok":
                continue
            with self.locking(trial):
                new = [(number, outcome) for number, outcome in enumerate(theirs, 1) if outcome not in own]
                for place, (number, outcome) in enumerate(new, len(own) + 1):
                    source, target = part.attempt_path(trial, number), self.attempt_path(trial, place)
                    shutil.rmtree(target, ignore_errors=True)
                    shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(_OUTCOME))
                    self.save(trial, place, outcome)


def _refusal(name: str, problem: str) -> InvalidInputError:
    return InvalidInputError("bad_file", f"{quote(name)}: {problem}")
