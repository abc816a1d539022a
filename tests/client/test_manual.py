"""The manual's links, and those of its examples that need no backend. tests/live/test_manual.py has the rest."""

import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from netconfig.cli.main import main
from netconfig.tools import pcapng
from tests.support.installation import CHECKOUT
from tests.support.manual import MARKDOWN, PAGES, reference_examples, write_stand_ins

OFFLINE = [example for example in reference_examples() if example.is_offline]


@cache
def anchors(page: Path) -> set[str]:
    """As GitHub names them."""
    tokens = MARKDOWN.parse(page.read_text())
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ("".join(part.content for part in heading.children or []) for heading in headings)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def relative_links(page: Path) -> list[str]:
    parts = (part for token in MARKDOWN.parse(page.read_text()) for part in token.children or [])
    targets = (str(part.attrs.get("href") or part.attrs.get("src") or "") for part in parts)
    return [target for target in targets if target and not re.match(r"\w+:", target)]


def resolves(page: Path, link: str) -> bool:
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "deploy/README.md"], ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page: Path) -> None:
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_the_readme_leads_to_the_contents_and_those_to_every_page() -> None:
    readme, *others = PAGES
    assert "docs/README.md" in relative_links(readme)
    assert {page.name for page in others} - set(relative_links(CHECKOUT / "docs/README.md")) == {"README.md"}


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("page", sorted({example.page for example in OFFLINE}))
def test_the_offline_examples_work(page: str, tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    write_stand_ins(tmp_path)
    packet = pcapng.CapturedPacket(1_700_000_000 * 10**9, "in", 1000, "delivered", 10**6, 0, False, False, b"E")
    for name in ("link.pcapng", "web.pcapng"):
        (tmp_path / name).write_bytes(pcapng.opening("client 443", 96) + pcapng.packet_block(packet))
    for example in (each for each in OFFLINE if each.page == page):
        program, *arguments = example.words
        if program == "netconfig":
            assert main(arguments) == 0, f"{example}\n{capsys.readouterr().err}"
        else:
            checked = subprocess.run([program, "-n", *arguments], capture_output=True, text=True)
            assert checked.returncode == 0, f"{example}\n{checked.stderr}"
