"""`netconfig completion`"""

from __future__ import annotations

from netconfig.cli.arguments import refuse_extra, unknown_word, usage_error
from netconfig.cli.completion import SHELLS, complete

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.cli.commands.invocation import Invocation

SWITCHES = ()
VALUE_EXAMPLES: dict[str, str] = {}
HELP = """\
usage: netconfig completion bash|zsh|fish

Prints the script that makes that shell complete commands, flags, link options, and the names of your links, profiles
and topologies. 'make install' installs all three. If your shell does not find its own, load it from the shell's
start-up file. The scripts ask 'netconfig completion -- WORD...' what the last word may become.

examples:
  eval "$(netconfig completion bash)"
  eval "$(netconfig completion zsh)"
  eval "$(netconfig completion fish)\""""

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


def main(invocation: Invocation) -> int:
    if invocation.after_dashes:
        choices = complete(invocation.after_dashes[:-1], invocation.after_dashes[-1])
        invocation.print({"words": choices}, choices)
        return 0
    if not invocation.words:
        raise usage_error("'completion' needs a shell after it: write bash, zsh or fish")
    shell = invocation.words[0].lower()
    if shell not in SHELLS:
        raise unknown_word("shell", invocation.words[0], SHELLS)
    refuse_extra(invocation.words[1:], f"completion {shell}")
    invocation.print({"script": SCRIPTS[shell]}, [SCRIPTS[shell]])
    return 0
