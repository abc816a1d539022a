"""Fixtures. All but `programs` and `tools` need root, so only tests/live uses them."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support.hosts import Host, User
from tests.support.installation import installed_programs
from tests.support.lab import ALICE, BOB, Lab
from tests.support.node import Node
from tests.support.web import Web, start_dashboard


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--programs", type=Path, help="test the programs in this directory, in place of the built wheel")
    parser.addoption("--tools", type=Path, help="likewise, for an installation with the extra 'tools'")
    parser.addoption("--suite", default="bookworm", help="the Debian release of the fleet's nodes")


@pytest.fixture(scope="session")
def programs(pytestconfig: pytest.Config) -> Iterator[Path]:
    """The directory of the installed netconfig, netconfigd, ipfw, dummynetd and python."""
    given = pytestconfig.getoption("programs")
    with nullcontext(given) if given else installed_programs() as directory:
        yield directory


@pytest.fixture(scope="session")
def tools(pytestconfig: pytest.Config) -> Iterator[Path]:
    """As `programs`, with numpy, scipy and matplotlib. It takes seconds to install, so few tests should ask for it."""
    given = pytestconfig.getoption("tools")
    with nullcontext(given) if given else installed_programs("tools") as directory:
        yield directory


@pytest.fixture
def lab(programs: Path) -> Iterator[Lab]:
    """A node and its peer, with no daemon running."""
    with Lab(programs) as made:
        yield made


@pytest.fixture
def node(lab: Lab) -> Node:
    """The lab's node, with the service running."""
    lab.node.start_backend()
    return lab.node


@pytest.fixture
def peer(lab: Lab) -> Host:
    return lab.peer


@pytest.fixture
def alice(node: Node) -> User:
    return node.user(ALICE)


@pytest.fixture
def bob(node: Node) -> User:
    return node.user(BOB)


@pytest.fixture
def dashboard(node: Node) -> Web:
    """The node's dashboard, asked without a token."""
    start_dashboard(node)
    return Web(node)
