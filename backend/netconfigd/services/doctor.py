"""The doctor's checks that need root. They block, so they are run on a thread of their own."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.checks import check, engine_checks, kernel_checks
from netconfig.shared.record import Json
from netconfig.shared.records import Check
from netconfigd.access import identity
from netconfigd.core import Core
from netconfigd.engine.fidelity import UNEMULATED, count_of
from netconfigd.errors import RequestError
from netconfigd.linux import cgroups
from netconfigd.model import Context
from netconfigd.services.doctor_links import Explainer
from netconfigd.services.doctor_survey import survey
from netconfigd.serving import serves

# In the state directory. While it is there, the node takes no changes.
HOLD_FILE = "hold"

_LOW_DISK_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class _Facts:
    """What the worker knows. `engine` is its status, or None."""

    engine: Json | None
    engine_problem: str | None
    sliver: records.Usage
    links: list[records.Link]


class Doctor:
    def __init__(self, core: Core, state_dir: Path) -> None:
        self._core = core
        self._state_dir = state_dir

    @serves(ops.Diagnose)
    async def examine(self, context: Context, request: ops.Diagnose) -> ops.Checks:
        """Check the node, and the links of one sliver."""
        facts = await self._core.worker.run_for(context.owner, lambda: self._facts(context))
        return ops.Checks(checks=await self._core.aside.run(lambda: _examine(facts, str(self._state_dir))))

    def _facts(self, context: Context) -> _Facts:
        core = self._core
        status, problem = core.admin.engine_state()
        if status and identity.own_sliver(context.caller, core.policy) is not None:
            # They tell of the administrator's own ruleset, which no sliver may see.
            status["admin_problems"] = []
        links = core.links.show(context, ops.ShowLinks()).links
        return _Facts(status, problem, core.admin.usage([context.owner])[0], links)


def _examine(facts: _Facts, state_dir: str) -> list[Check]:
    return [*_engine(facts), _cgroup2(), _storage(state_dir), _access(facts.sliver), *_links(facts)]


def _engine(facts: _Facts) -> list[Check]:
    if facts.engine:
        return engine_checks(facts.engine)
    message = f"it is not running, so nothing is emulated: {facts.engine_problem}"
    return [*kernel_checks(), check("engine", "failed", message)]


def _cgroup2() -> Check:
    try:
        place = cgroups.mount_point()
    except RequestError as error:
        return check("cgroup2", "warning", str(error))
    if os.statvfs(place).f_flag & os.ST_RDONLY:
        return check("cgroup2", "warning", f"{place} is read-only to netconfigd, so runs fail: let it write there")
    return check("cgroup2", "ok", f"mounted at {place}")


def _storage(directory: str) -> Check:
    if os.path.exists(os.path.join(directory, HOLD_FILE)):
        return check("storage", "warning", "an upgrade holds back all changes; if it was cut off, run it again")
    try:
        free = shutil.disk_usage(directory).free
    except OSError as error:
        return check("storage", "failed", f"cannot look at {directory} ({error.strerror}): tell the administrator")
    message = f"{free // 2**20} MiB are free for the database"
    if free >= _LOW_DISK_BYTES:
        return check("storage", "ok", message)
    return check("storage", "warning" if free else "failed", f"{message}, and changes need room: free some")


def _access(sliver: records.Usage) -> Check:
    who = f"sliver {sliver.name}"
    if sliver.suspended is not None:
        reason = f" ({sliver.suspended})" if sliver.suspended else ""
        return check("access", "failed", f"{who} is suspended{reason}, so its links are idle: ask the administrator")
    if not sliver.limits["allowed"]:
        return check("access", "failed", f"the policy does not let {who} have links: ask the administrator")
    return check("access", "ok", f"you are {who}, known by {sliver.kind} {sliver.identity}")


def _links(facts: _Facts) -> Iterator[Check]:
    links, sliver = facts.links, facts.sliver
    explainer = None
    for index, link in enumerate(links):
        name = ("" if link.run is None else f"run {link.run}: ") + f"{link.type} {link.selector}"
        yield from (check("fidelity", "warning", reason, name) for reason in link.fidelity_reasons)
        for cause, count in link.unemulated.items():
            message = f"{count_of(count, 'packet')} went on unemulated ({cause}): {UNEMULATED[cause][1]}"
            yield check("unemulated", "warning", message, name)
        if link.matched:
            packets = sum(pipe.packets for pipe in link.pipes.values())
            yield check("matched", "ok", f"it has matched {packets} {'packet' if packets == 1 else 'packets'}", name)
        elif not link.pipes:
            yield check("no_pipes", "warning", "it has neither IN nor OUT, so it emulates nothing: add one", name)
        elif not facts.engine or sliver.suspended is not None:
            yield check("not_emulated", "warning", "it can match nothing until the failure above is mended", name)
        elif sliver.kind not in ("uid", "cgroup"):
            message = f"nothing that fits it has crossed {sliver.kind} {sliver.identity}"
            yield check("no_traffic", "warning", f"{message}: write the link as the container sees its traffic", name)
        else:
            try:
                explainer = explainer or Explainer(links, survey(sliver.kind, sliver.identity))
            except OSError as error:
                message = f"it has matched nothing, and the kernel does not list sockets ({error.strerror or error})"
                yield check("unexplained", "warning", f"{message}: have the administrator load inet_diag", name)
            else:
                yield from (check(kind, "warning", message, name) for kind, message in explainer.explain(index))
