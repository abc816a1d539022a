"""The man pages that the wheel installs."""

import os
import subprocess
from pathlib import Path

import pytest

from netconfig.cli.table import COMMANDS
from scripts import roff

PROGRAMS = ["netconfig", "netconfigd", "dummynetd", "ipfw", "dnctl", "netconfig-web", "netconfig-vsys"]


def man(*arguments: str, path: str = os.defpath, source: str = "") -> str:
    settings = {"PATH": path, "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
    shown = subprocess.run(
        ["man", "--warnings=w", *arguments], env=settings, input=source, capture_output=True, text=True
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    return shown.stdout


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_program_has_a_page_that_renders_without_warnings(programs: Path, program: str) -> None:
    text = man(program, path=f"{programs}:{os.defpath}")
    assert program in text.partition("NAME\n")[2].partition(" - ")[0]
    assert "The whole manual is in docs/" in text
    assert "](" not in text
    assert "\N{HYPHEN}\n" not in text, "a word is broken, which may be one to type"
    if program == "netconfig":
        # The faults' correlations are described together.
        uses = subprocess.check_output([programs / "ipfw", "options"], text=True).splitlines()
        options = [use.split()[0].removesuffix("correlation") for use in uses]
        flags = [flag.name for command in COMMANDS.values() for flag in command.flags]
        wanted = [*(f"netconfig {command}" for command in COMMANDS), *flags, *options]
        assert [each for each in wanted if each not in text] == []


def test_an_example_can_be_pasted_from_a_page() -> None:
    example = """.dot 'a' "b" `c` ~/d ^e --f \\n"""
    assert example in man(
        "-l", "-", source="\n".join([".TH A 1", ".SH A", *roff.from_markdown(f"```\n{example}\n```")])
    )
