"""`netconfig completion`: the shells' scripts, and what they ask. Where nothing is offered, a shell offers files."""

from collections.abc import Sequence

from netconfig.api.client import Client
from netconfig.cli.arguments import Invocation, split_flags
from netconfig.cli.command import Command
from netconfig.cli.flags import COMMON_FLAGS
from netconfig.cli.link_options import link_options
from netconfig.cli.table import CHOICES, find_command, subcommands
from netconfig.shared.errors import NetconfigError
from netconfig.shared.flags import refuse_extra, usage_error

# A key press must not hang on a backend that does.
_REPLY_SECONDS = 1

SCRIPTS = {
    "bash": """\
_netconfig() {
    local words index
    for ((index = 1; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]] && declare -F _command_offset >/dev/null; then
            _command_offset $((index + 1))
            return
        fi
    done
    # COMP_WORDS is also split at the @ and : of a selector, and bash replaces only what follows those.
    local line=${COMP_LINE:0:COMP_POINT}
    read -ra words <<<"$line"
    [[ $line != *[[:space:]] ]] || words+=("")
    mapfile -t COMPREPLY < <("${1/#\\~/$HOME}" completion -- "${words[@]:1}" 2>/dev/null)
    COMPREPLY=("${COMPREPLY[@]#"${words[-1]%"$2"}"}")
}
complete -o default -F _netconfig netconfig""",
    "zsh": """\
#compdef netconfig
_netconfig() {
    local dashes=${words[(i)--]}
    if ((dashes < CURRENT)); then
        shift $dashes words
        ((CURRENT -= dashes))
        _normal
        return
    fi
    local -a found=(${(f)"$(${~words[1]} completion -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    compadd -M 'm:{a-z}={A-Z}' -a found || _files
}
if [[ $funcstack[1] == _netconfig ]]; then _netconfig; else compdef _netconfig netconfig; fi""",
    "fish": """\
function __netconfig_complete
    set -l words (commandline -opc)
    set -l start (commandline -ct)
    $words[1] completion -- $words[2..] "$start" 2>/dev/null | string match '*'
    or __fish_complete_path "$start"
end
complete -c netconfig -f -a '(__netconfig_complete)'""",
}


def completion(invocation: Invocation) -> None:
    if invocation.after_dashes:
        choices = complete(invocation.after_dashes[:-1], invocation.after_dashes[-1])
        invocation.print({"words": choices}, choices)
        return
    if not invocation.words:
        raise usage_error("'completion' needs a shell after it: write bash, zsh or fish")
    refuse_extra(invocation.words[1:], "completion SHELL")
    script = SCRIPTS[invocation.words[0]]
    invocation.print({"script": script}, [script])


def complete(before: list[str], start: str) -> list[str]:
    """Return the words that begin with `start` and may follow `before`, which leaves out the program's name."""
    # A stand-in for the word being typed shows whether that is a flag's value.
    flags, typed = split_flags([*before, "word"])
    if "--" in before or len(typed) == len(split_flags(before)[1]):
        return []
    command, words = find_command([word.lower() for word in typed[:-1]])
    if start.startswith("-"):
        if command.default:
            command = subcommands(command)[command.default]
        choices = [flag.name for flag in (*COMMON_FLAGS, *command.flags)]
    elif command.name == "help":
        choices = list(subcommands(find_command(words)[0]))
    else:
        try:
            client = Client(sliver=dict(flags).get("--sliver"), timeout=_REPLY_SECONDS)
            choices = [word for form in command.forms for word in _next_words(client, command, form, words)]
        except NetconfigError:
            return []
        choices += [] if words else subcommands(command)
    return [choice for choice in dict.fromkeys(choices) if choice.lower().startswith(start.lower())]


def _next_words(client: Client, command: Command, form: list[str], words: list[str]) -> Sequence[str]:
    """Return what may follow `words` in one form of the command's operands."""
    operands = [operand.strip("[]") for operand in form]
    if any(word not in (_keywords(operand) or [word]) for operand, word in zip(operands, words, strict=False)):
        return []
    if "LINK" in operands[: len(words) + 1]:
        link = words[operands.index("LINK") :]
        # An edge's options need no direction before them.
        is_edge = operands[0] == "TOPOLOGY" and not {"in", "out"} & {*link}
        return _link_words(client, ["shared", *link] if is_edge else link)
    match operands[len(words) :]:
        case ["PROFILE", *_]:
            only_stored = command.name == "profile delete"
            return [profile.name for profile in client.profiles() if profile.origin == "stored" or not only_stored]
        case ["TOPOLOGY", *_]:
            return [topology.name for topology in client.topologies.all()]
        case ["SELECTOR", *_] if operands[0] == "TYPE":
            return [link.selector for link in client.links() if link.type == words[0] and link.run is None]
        case [operand, *_]:
            return _keywords(operand)
    return []


def _keywords(operand: str) -> Sequence[str]:
    return [operand] if operand.islower() else CHOICES.get(operand, ())


def _link_words(client: Client, link: list[str]) -> list[str]:
    if link[-1:] == ["profile"]:
        return [profile.name for profile in client.profiles()]
    used = [direction for direction in ("IN", "OUT", "SHARED") if direction.lower() in link]
    if not used:
        return ["IN", "OUT", "SHARED", *([] if "profile" in link else ["profile"])]
    if link[-1] == "netem":
        return []
    options = {option["name"]: option for option in link_options()}
    if link[-1] in options and options[link[-1]]["example"]:
        return options[link[-1]]["keywords"]
    others = [] if "SHARED" in used else [direction for direction in ("IN", "OUT") if direction not in used]
    return [*others, "profile", "netem", *options]
