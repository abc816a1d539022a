"""Fixtures. All but `programs` and `tools` need root, so only tests/live and tests/kernels use them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from xdist.workermanage import WorkerController

from tests.guest.kernels import KERNELS
from tests.support.hosts import Host, User
from tests.support.installation import install_once, public_directory
from tests.support.lab import ALICE, BOB, Lab
from tests.support.node import Node
from tests.support.web import Web, start_dashboard

_INSTALLATIONS = pytest.StashKey[Path]()
_NOTES = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--programs", type=Path, help="test the programs in this directory, in place of the built wheel")
    parser.addoption("--tools", type=Path, help="likewise, for an installation with the extra 'tools'")
    parser.addoption("--suite", default="bookworm", help="the Debian release of the fleet's nodes")
    parser.addoption("--kernel", choices=KERNELS, help="the kernel of the guest that this is, which tests.guest gives")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Leaves out what is not meant for this kernel. Any other test that cannot run on it fails."""
    name = config.getoption("kernel")

    def is_meant(item: pytest.Item) -> bool:
        if name and any(marker.args > KERNELS[name].version for marker in item.iter_markers("since_linux")):
            return False
        return all(name in marker.args for marker in item.iter_markers("kernels"))

    config.hook.pytest_deselected(items=[item for item in items if not is_meant(item)])
    items[:] = sorted(filter(is_meant, items), key=lambda item: bool(item.get_closest_marker("spoils_guest")))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for line in config.stash.get(_NOTES, []):
        terminalreporter.write_line(line)


@pytest.fixture
def note(pytestconfig: pytest.Config) -> Callable[[str], None]:
    """Prints a measured figure at the end of the run."""
    return pytestconfig.stash.setdefault(_NOTES, []).append


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: WorkerController) -> None:
    """xdist's workers share their installations."""
    node.workerinput["installations"] = str(_installations(node.config))


def _installations(config: pytest.Config) -> Path:
    if hasattr(config, "workerinput"):
        return Path(config.workerinput["installations"])
    if _INSTALLATIONS not in config.stash:
        cleanup = ExitStack()
        config.stash[_INSTALLATIONS] = cleanup.enter_context(public_directory())
        config.add_cleanup(cleanup.close)
    return config.stash[_INSTALLATIONS]


@pytest.fixture(scope="session")
def programs(pytestconfig: pytest.Config) -> Path:
    """The directory of the installed netconfig, netconfigd, ipfw, dummynetd and python."""
    return pytestconfig.getoption("programs") or install_once(_installations(pytestconfig) / "plain")


@pytest.fixture(scope="session")
def tools(pytestconfig: pytest.Config) -> Path:
    """As `programs`, with numpy, scipy and matplotlib. It takes seconds to install, so few tests should ask for it."""
    return pytestconfig.getoption("tools") or install_once(_installations(pytestconfig) / "tools", "tools")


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


@pytest.fixture
def visit(node: Node) -> Iterator[Callable[..., Any]]:
    """Opens a URL in a browser on the node."""
    # Guests, which import this file too, have no browser.
    from tests.support.browser import visiting

    with visiting(node) as open_page:
        yield open_page


@pytest.fixture
def home(node: Node) -> Path:
    """A directory on the node that every user may write."""
    directory = node.directory / "home"
    directory.mkdir()
    directory.chmod(0o777)
    return directory
