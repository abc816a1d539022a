"""The doctor's checks that need root. They block, so they are run on a thread of their own."""

import os
import shutil
from collections.abc import Iterator

from netconfig.doctor import check, engine_checks, kernel_checks
from netconfigd import cgroups
from netconfigd.doctor_links import Explainer
from netconfigd.doctor_survey import survey
from netconfigd.errors import RequestError
from netconfigd.fidelity import UNEMULATED, count_of
from netconfigd.model import Json

# In the state directory. While it is there, the node takes no changes.
HOLD_FILE = "hold"

_LOW_DISK_BYTES = 64 * 1024 * 1024


def examine(facts: Json) -> list[Json]:
    """Check the node, and the links of one sliver.

    `facts` has `engine`, its status or None; `engine_problem`; `sliver`, its use; `links`; and `state_dir`.
    """
    return [*_engine(facts), _cgroup2(), _storage(facts["state_dir"]), _access(facts["sliver"]), *_links(facts)]


def _engine(facts: Json) -> list[Json]:
    if facts["engine"]:
        return engine_checks(facts["engine"])
    message = f"it is not running, so nothing is emulated: {facts['engine_problem']}"
    return [*kernel_checks(), check("engine", "failed", message)]


def _cgroup2() -> Json:
    try:
        place = cgroups.mount_point()
    except RequestError as error:
        return check("cgroup2", "warning", str(error))
    if os.statvfs(place).f_flag & os.ST_RDONLY:
        return check("cgroup2", "warning", f"{place} is read-only to netconfigd, so runs fail: let it write there")
    return check("cgroup2", "ok", f"mounted at {place}")


def _storage(directory: str) -> Json:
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


def _access(sliver: Json) -> Json:
    who = f"sliver {sliver['name']}"
    if sliver["suspended"] is not None:
        reason = f" ({sliver['suspended']})" if sliver["suspended"] else ""
        return check("access", "failed", f"{who} is suspended{reason}, so its links are idle: ask the administrator")
    if not sliver["limits"].get("allowed", True):
        return check("access", "failed", f"the policy does not let {who} have links: ask the administrator")
    return check("access", "ok", f"you are {who}, known by {sliver['kind']} {sliver['identity']}")


def _links(facts: Json) -> Iterator[Json]:
    links, sliver = facts["links"], facts["sliver"]
    explainer = None
    for index, link in enumerate(links):
        name = ("" if link["run"] is None else f"run {link['run']}: ") + f"{link['type']} {link['selector']}"
        yield from (check("fidelity", "warning", reason, name) for reason in link["fidelity_reasons"])
        for cause, count in link["unemulated"].items():
            message = f"{count_of(count, 'packet')} went on unemulated ({cause}): {UNEMULATED[cause][1]}"
            yield check("unemulated", "warning", message, name)
        if link["matched"]:
            packets = sum(pipe["packets"] for pipe in link["pipes"].values())
            yield check("matched", "ok", f"it has matched {packets} {'packet' if packets == 1 else 'packets'}", name)
        elif not link["pipes"]:
            yield check("no_pipes", "warning", "it has neither IN nor OUT, so it emulates nothing: add one", name)
        elif not facts["engine"] or sliver["suspended"] is not None:
            yield check("not_emulated", "warning", "it can match nothing until the failure above is mended", name)
        elif sliver["kind"] not in ("uid", "cgroup"):
            message = f"nothing that fits it has crossed {sliver['kind']} {sliver['identity']}"
            yield check("no_traffic", "warning", f"{message}: write the link as the container sees its traffic", name)
        else:
            try:
                explainer = explainer or Explainer(links, survey(sliver["kind"], sliver["identity"]))
            except OSError as error:
                message = f"it has matched nothing, and the kernel does not list sockets ({error.strerror or error})"
                yield check("unexplained", "warning", f"{message}: have the administrator load inet_diag", name)
            else:
                yield from (check(kind, "warning", message, name) for kind, message in explainer.explain(index))
