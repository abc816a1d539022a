import pytest

from netconfig.cli.arguments import find_family, parse_arguments
from netconfig.cli.help import HELP
from netconfig.shared.errors import InvalidInputError

WEB = {"verb": "config", "type": "client", "selector": "80", "words": ["IN", "delay", "5"]}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("client 80 IN delay 5", WEB),
        ("config CLIENT 80 IN delay 5", WEB),
        ("-t 1h Client 80 IN delay 5", {**WEB, "lifetime": "1h"}),
        ("client 80 -t 1h IN delay 5", {**WEB, "lifetime": "1h"}),
        ("client 80 IN delay 5 -t 1h", {**WEB, "lifetime": "1h"}),
        ("client 80 --json IN --dry-run delay 5", {**WEB, "json": True, "dry_run": True}),
        ("--sliver=bob client 80 IN delay 5", {**WEB, "sliver": "bob"}),
        ("client 80 IN delay -5ms", {"words": ["IN", "delay", "-5ms"]}),
        ("config client 80", {"verb": "config", "words": []}),
        ("refresh SERVER 80 IN delay 5 OUT", {"verb": "refresh", "type": "server"}),
        ("reset service any", {"verb": "reset", "selector": "any"}),
        ("delete all --sliver 1000", {"verb": "delete all", "sliver": "1000"}),
        ("show", {"verb": "show", "subject": "links", "watch": False}),
        ("show pipes --watch", {"subject": "pipes", "watch": True}),
        ("profile", {"verb": "profile list"}),
        ("Profile ADD mine f --dry-run", {"verb": "profile add", "words": ["mine", "f"], "dry_run": True}),
        ("simulate --seed=7 IN delay 5 --fates", {"verb": "simulate", "words": WEB["words"], "seed": 7, "fates": True}),
        ("help", {"verb": "help"}),
        ("help Show rules", {"verb": "help"}),
        ("client -h", {"verb": "help"}),
        ("--version", {"verb": "version"}),
    ],
)
def test_command_lines(line, expected):
    command = vars(parse_arguments(line.split()))
    assert {name: command[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no command given"),
        ("cleint 80", "unknown command 'cleint': did you mean 'client'?"),
        ("help nonsense", "unknown command 'nonsense': write one of client, server"),
        ("help captur", "did you mean 'capture'?"),
        ("super init", "write one of client, server"),
        ("config peer 80", "unknown link type 'peer'"),
        ("delete", "or 'delete all'"),
        ("client", "needs a selector"),
        ("client profile 3g", "needs a selector"),
        ("client 80", "does not say what the link is"),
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
        ("delete all --watch", "--watch has no meaning"),
        ("client 80 IN -t", "-t needs a value"),
        ("client 80 IN -t 1h -t 2h", "-t is given twice"),
        ("client 80\x1b[2J IN", "'80\\x1b[2J' holds a control character"),
        ("client 80 profile caf\udce9", "is not UTF-8"),
    ],
    ids=ascii,
)
def test_mistakes_are_named(line, message):
    with pytest.raises(InvalidInputError) as refusal:
        parse_arguments(line.split())
    assert refusal.value.code == "usage"
    assert message in str(refusal.value)


def test_the_helps_examples_are_commands():
    examples = HELP.partition("examples:\n")[2].partition("\n\n")[0].splitlines()
    commands = [example.split()[1:] for example in examples]
    verbs = {family[0] if (family := find_family(words)) else parse_arguments(words).verb for words in commands}
    assert verbs == {"run", "config", "simulate", "profile list", "show", "delete"}
