"""The table of commands, and the parser and the help that come from it."""

import json
import re
import shlex
from importlib import import_module

import pytest

from netconfig.cli.arguments import parse, synopsis
from netconfig.cli.command import flag_names
from netconfig.cli.commands.completion import complete
from netconfig.cli.flags import COMMON_FLAGS
from netconfig.cli.main import main
from netconfig.cli.table import CHOICES, COMMANDS, subcommands
from netconfig.shared.errors import InvalidInputError

WEB = ["client", "80", "IN", "delay", "5"]
RUNNABLE = [name for name, command in COMMANDS.items() if command.handler and name != "help"]


@pytest.mark.parametrize(
    ("line", "name", "words", "flags"),
    [
        ("client 80 IN delay 5", "", WEB, {}),
        ("config CLIENT 80 IN delay 5", "config", WEB, {}),
        ("-t 1h Client 80 IN delay 5", "", WEB, {"-t": "1h"}),
        ("client 80 --json IN --dry-run delay 5", "", WEB, {"--json": "", "--dry-run": ""}),
        ("--sliver=bob client 80 IN delay 5", "", WEB, {"--sliver": "bob"}),
        ("client 80 IN delay -5ms", "", [*WEB[:-1], "-5ms"], {}),
        ("config client 80", "config", WEB[:2], {}),
        ("refresh client 80 IN delay 5", "refresh", WEB, {}),
        ("delete all --sliver 1000", "delete all", [], {"--sliver": "1000"}),
        ("show Pipes --watch", "show", ["pipes"], {"--watch": ""}),
        ("profile", "profile list", [], {}),
        ("Profile ADD mine f", "profile add", ["mine", "f"], {}),
        ("admin --sliver bob remove all", "admin remove", ["bob", "all"], {"--sliver": "bob"}),
        ("topology --hosts 4 generate ring", "topology generate ring", [], {"--hosts": "4"}),
        ("topology --name list up map", "topology up", ["map"], {"--name": "list"}),
        ("trace info -- --odd-name", "trace info", ["--odd-name"], {}),
        ("run IN -- ls --help", "run", ["IN"], {}),
        ("client -h", "help", [], {"--help": ""}),
        ("run --help", "help", ["run"], {"--help": ""}),
    ],
)
def test_command_lines(line, name, words, flags):
    invocation = parse(line.split())
    assert (invocation.command.name, invocation.words, invocation.flags) == (name, words, flags)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no command given"),
        ("cleint 80", "unknown command 'cleint': did you mean 'client'?"),
        ("help nonsense", "unknown command 'nonsense': write one of client, server"),
        ("help captur", "did you mean 'capture'?"),
        ("super init", "write one of client, server"),
        ("config peer 80", "unknown link type 'peer'"),
        ("delete", "or 'netconfig delete all'"),
        ("client", "lacks its SELECTOR, such as 80"),
        ("client profile 3g", "lacks its SELECTOR, such as 80"),
        ("client 80", "lacks its LINK, such as profile 3g"),
        ("delete client 80 443", "unexpected '443'"),
        ("delete all 80", "unexpected '80'"),
        ("refresh client 80 2hours", "put -t before it"),
        ("show rule", "did you mean 'rules'?"),
        ("show --jsno", "did you mean '--json'?"),
        ("-q delete all", "unknown flag '-q'"),
        ("show --dry-run", "--dry-run has no meaning for 'show'"),
        ("delete client 80 -t 1h", "-t has no meaning for 'delete'"),
        ("profile 3g", "write one of list, show, add, delete"),
        ("profile add mine", "lacks its FILE"),
        ("profile show a b", "unexpected 'b'"),
        ("profile list --dry-run", "has no meaning"),
        ("simulate client 80 profile 3g", "with no type or selector"),
        ("simulate IN --seed x", "not a whole number"),
        ("client 80 IN --load 5%", "--load has no meaning for 'config'"),
        ("topology --hosts 4 genrate ring", "did you mean 'generate'?"),
        ("run profile 3g curl -O url", "needs -- and a command"),
        ("topology exec net -- ls", "lacks its HOST"),
        ("delete all --watch", "--watch has no meaning"),
        ("client 80 IN -t", "-t needs a value"),
        ("client 80 IN -t 1h -t 2h", "-t is given twice"),
        ("client 80\x1b[2J IN", "'80\\x1b[2J' holds a control character"),
        ("client 80 profile caf\udce9", "is not UTF-8"),
    ],
    ids=ascii,
)
@pytest.mark.usefixtures("client")
def test_mistakes_are_named(line, message, capsys):
    assert main(["--json", *line.split()]) == 2
    error = json.loads(capsys.readouterr().out)["error"]
    assert error["code"] == "usage"
    assert message in error["message"]


def shortest_line(command):
    """The command's name, a word for each operand that it needs, and its required flags."""
    operands = [CHOICES.get(operand, ["x"])[0] for operand in command.forms[0] if not operand.startswith("[")]
    flags = [f"{flag.name}=x" for flag in command.flags if flag.required]
    return [*command.name.split(), *operands, *flags]


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_command_takes_its_flags_anywhere_and_no_others(name):
    command = COMMANDS[name]
    module, function = command.handler.split(".")
    assert callable(getattr(import_module(f"netconfig.cli.commands.{module}"), function))
    line, ending = shortest_line(command), ["--", "true"] * (" -- " in command.operands)
    for flag in command.flags:
        if flag.required or flag.name == "--version" or (flag.name == "--sliver" and "SLIVER" in command.operands):
            continue
        value = shlex.split(flag.example)
        for place in range(len(line) + 1):
            invocation = parse([*line[:place], flag.name, *value, *line[place:], *ending])
            assert (invocation.command, invocation.flags[flag.name]) == (command, "".join(value))
    others = flag_names(*(flag for row in COMMANDS.values() for flag in row.flags)) - flag_names(*command.flags)
    for other in others - {"--version"}:
        with pytest.raises(InvalidInputError, match=f"^{other} has no meaning"):
            parse([*line, other, *ending])


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("name", COMMANDS)
def test_help_and_completion_know_all_of_a_command(name, capsys):
    command, words = COMMANDS[name], name.split()
    assert main(["help", *words]) == 0
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 120
    for word, below in subcommands(command).items():
        assert f"netconfig {below.name}" in text
        assert word in complete(words, "")
    for flag in (*COMMON_FLAGS, *command.flags):
        assert flag.usage in text
        assert flag.name in complete(words, "-")
        assert bool(flag.example) == (flag.usage != flag.name)
    assert command.handler or subcommands(command), f"{synopsis(command)} does nothing"


def test_the_helps_examples_are_commands():
    examples = re.findall(r"^  (?:sudo )?netconfig ([^|;>\n]*)", "\n".join(c.details for c in COMMANDS.values()), re.M)
    assert len(examples) > 40
    for example in examples:
        assert parse(shlex.split(example)).command.handler


def test_a_subcommands_flag_without_a_value_has_none_in_any_command():
    taking_value = {flag.name for command in COMMANDS.values() for flag in command.flags if flag.example}
    of_subcommands = [flag for name, command in COMMANDS.items() if " " in name for flag in command.flags]
    assert not taking_value & {flag.name for flag in of_subcommands if not flag.example}
