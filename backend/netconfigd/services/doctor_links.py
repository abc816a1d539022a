"""Says why a link has matched nothing, from the sockets that its sliver has now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from netconfig.shared import records
from netconfig.shared.sockets import End, Socket
from netconfigd.linux.netlink import on_the_wire
from netconfigd.selector import Selector, parse_selector
from netconfigd.services.doctor_survey import Container, Survey

# A stable name, and the words.
Finding = tuple[str, str]

_MAX_CONTAINERS_TOLD = 3
_OTHER_TYPE = {"client": "server", "server": "client"}


@dataclass(frozen=True)
class _Link:
    type: str
    selector: Selector
    run: int | None

    def __str__(self) -> str:
        return f"{self.type} {self.selector}" if self.run is None else f"run {self.run}: {self.type} {self.selector}"

    def takes(self, socket: Socket) -> bool:
        """Say whether the link matches a socket. One with no peer may hear from anywhere, but names no destination."""
        selector, remote = self.selector, socket.remote
        if selector.protocol not in ("", socket.protocol):
            return False
        if remote and not selector.has_address(remote.address):
            return False
        ends: list[End | None] = [socket.local] if self.type == "server" else [remote]
        ends += [socket.local] if self.type == "service" else []
        return not selector.ports or any(end and selector.has_port(end.port) for end in ends)


class Explainer:
    """Explains which traffic a sliver's links match. `links` are in order of precedence, as `show` gives them."""

    def __init__(self, links: Sequence[records.Link], survey: Survey) -> None:
        self._links = [_Link(link.type, parse_selector(link.selector), link.run) for link in links]
        self._survey = survey
        self._wire = {socket: _outside_nat(socket) for socket in survey.owned}

    def explain(self, index: int) -> list[Finding]:
        """Give the first finding of each kind."""
        link = self._links[index]
        findings: dict[str, str] = {}
        for socket in self._survey.owned:
            for name, message in self._about_own(link, self._links[:index], socket):
                findings.setdefault(name, message)
        for socket in filter(link.takes, self._survey.borrowed):
            findings.setdefault("foreign_socket", _about_borrowed(socket))
        containers = [("container", _about_container(each)) for each in self._survey.containers[:_MAX_CONTAINERS_TOLD]]
        return [*(findings or {"no_socket": self._about_nothing()}).items(), *containers]

    def _about_own(self, link: _Link, earlier: Sequence[_Link], socket: Socket) -> Iterator[Finding]:
        wire, selector = self._wire[socket], link.selector
        in_run = socket.inode in self._survey.in_runs
        if link.run is not None and not in_run:
            if link.takes(wire) and socket.remote:
                yield (
                    "outside_run",
                    f"your {socket} was made outside the run, which takes only its own command's sockets",
                )
        elif wire != socket and socket.remote and socket.remote.address.is_loopback and link.takes(socket):
            yield "nat", f"your {socket} is under NAT on loopback, where that is not emulated: use {wire.remote} itself"
        elif link.takes(wire):
            # One run's link never stands before another's, as they take different sockets.
            rivals = [] if link.run is not None else [each for each in earlier if each.run is None or in_run]
            if winner := next((rival for rival in rivals if rival.takes(wire)), None):
                yield "overlap", f"your {socket} goes through '{winner}', which wins: delete or change that link"
            else:
                yield "idle", f"your {socket} fits it, but has carried nothing for it yet: send some traffic"
        elif link.takes(socket):
            message = f"NAT turns your {socket} into one from {wire.local} to {wire.remote}"
            yield "nat", f"{message}, and selectors see it so: write those ports and addresses"
        elif link.type in _OTHER_TYPE and replace(link, type=_OTHER_TYPE[link.type]).takes(wire):
            side, other = "local" if link.type == "client" else "remote", _OTHER_TYPE[link.type]
            remedy = "use a standing link" if link.run is not None else f"write '{other} {selector}'"
            yield "wrong_type", f"your {socket} has that port at its {side} end, which makes you the {other}: {remedy}"
        elif replace(link, selector=replace(selector, protocol="")).takes(wire):
            yield "wrong_protocol", f"your {socket} is not {selector.protocol}: leave out '{selector.protocol}/'"
        elif wire.remote and selector.ports and replace(link, selector=replace(selector, addresses=())).takes(wire):
            yield "wrong_address", f"your {socket} has that port, but another address: add {wire.remote.address}"
        elif wire.remote and selector.addresses and replace(link, selector=replace(selector, ports=())).takes(wire):
            port = wire.local.port if link.type == "server" else wire.remote.port
            yield "wrong_port", f"your {socket} has that address, but another port: add {port}"

    def _about_nothing(self) -> str:
        count = len(self._survey.owned)
        looked_at = (
            f"the first {count} that were looked at" if self._survey.is_partial else f"the {count} that you have"
        )
        finding = f"no socket of yours fits it, of {looked_at}" if count else "no socket of yours was found"
        message = f"{finding}: ask again while your program runs"
        if self._survey.has_bridged_containers:
            message += ". If that is in a bridged container, have the administrator make its interface a sliver"
        return message


def _outside_nat(socket: Socket) -> Socket:
    if not socket.remote:
        return socket
    local, remote = on_the_wire(socket.protocol, socket.local, socket.remote)
    return replace(socket, local=local, remote=remote)


def _about_borrowed(socket: Socket) -> str:
    maker = "root" if socket.uid == 0 else "someone else"
    return (
        f"your program holds a {socket} that {maker} opened or accepted and handed on, as sshd and inetd do, so it is "
        "not yours: have your own program open it"
    )


def _about_container(container: Container) -> str:
    start = f"your process {container.process} is in"
    if container.device is None:
        return f"{start} another network namespace, whose sockets your links do not see: use the node's network"
    how = "bridged" if container.device.is_bridged else "routed"
    return (
        f"{start} a container {how} through {container.device.name!a}, whose packets have no owner on the node: use "
        "the node's network, or have the administrator make that interface a sliver"
    )
