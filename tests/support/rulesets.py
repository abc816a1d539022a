"""Loads the administrator's ruleset, and reads what `ipfw` prints of it."""

from tests.support.checks import wait_until
from tests.support.node import Node
from tests.support.traffic import Delays, Flow

DEFAULT_RULE = "65535 allow ip from any to any\n"


def load(node: Node, *commands: str) -> str:
    """All in one call, as a file of commands."""
    path = node.write("commands", "\n".join(commands))
    return node.ipfw(str(path))


def rule_counters(node: Node, number: int) -> tuple[int, int]:
    """Packets and bytes."""
    _, packets, size, *_ = node.ipfw(f"show {number}").split()
    return int(packets), int(size)


def wait_for_matches(node: Node, number: int, packets: int) -> None:
    __tracebackhide__ = True
    wait_until(f"rule {number} has matched {packets} packets", lambda: rule_counters(node, number)[0] >= packets)
    matched = rule_counters(node, number)[0]
    assert matched == packets, f"rule {number} matched {matched} packets, not {packets}"


def flow_lines(shown: str) -> list[list[str]]:
    """The columns of each flow in `pipe show` or `queue show`, after the bucket."""
    rows = [line.split() for line in shown.splitlines()]
    return [row[1:] for row in rows if row and row[0].isdigit()]


def assert_held(flow: Flow, least: Delays) -> None:
    """A busy machine only adds delay, so this sets no bound above."""
    __tracebackhide__ = True
    measured = flow.delays()
    assert all(delay > bound - 0.5 for delay, bound in zip(measured, least, strict=True)), f"{measured}, under {least}"
