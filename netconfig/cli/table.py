"""The table of commands, from which parsing, help, the man page and completion all come.

To add a command, add a row here and its handler in `commands/`, which is imported only when the command is used.
"""

from netconfig.cli.command import Command, Flag, under
from netconfig.cli.flags import (
    ALL,
    CHANGE_FLAGS,
    DRY_RUN,
    FIT_FLAGS,
    HURST,
    LIFETIME,
    MAP_FILE_FLAGS,
    MAP_OUTPUT,
    MEASUREMENT_FLAGS,
    NEW_MAP_FLAGS,
    NEW_TRACE_FLAGS,
    SEED,
    SLIVER,
    SNAP,
    START,
    TRACE_FLAGS,
)

LINK_TYPES = ("client", "server", "service")

# The placeholders that stand for one of a few words.
CHOICES = {
    "TYPE": LINK_TYPES,
    "SUBJECT": ("links", "rules", "pipes"),
    "SHELL": ("bash", "zsh", "fish"),
    "CHANGE": ("fail", "fail-nodes", "vary"),
}
# What to tell a user who has left an operand out.
HINTS = {
    "SELECTOR": "such as 80,443@example.org, or any",
    "LINK": "such as profile 3g, or IN delay 10ms",
    "SLIVER": "a user's name, a uid, or a name from the policy",
    "MEASUREMENT": "such as ping's output, or - for standard input",
}

# The program itself, which is `config` without that word. Help fills in {options} from the engine.
PROGRAM = Command(
    "",
    "TYPE SELECTOR LINK",
    "short for config",
    "links.config",
    (LIFETIME, *CHANGE_FLAGS, Flag("--version", "print the version")),
    """\
TYPE      client    your programs connect to these remote ports
          server    your programs listen on these local ports
          service   both, through the same pipes
SELECTOR  [tcp/|udp/]PORTS[@ADDRESSES]
          PORTS     any (which includes ping), or numbers, ranges and service names, joined by commas
          ADDRESSES the remote end: addresses, prefixes and host names, joined by commas
LINK      [profile NAME] [IN OPTIONS] [OUT OPTIONS], or SHARED OPTIONS for one pipe both ways
          A direction that is left out is not emulated. NAME is one from 'profile list', or a file:
          our TOML, Facebook ATC's JSON, netem's options, or a dummynet delay profile.
OPTIONS   profile NAME for that side of a profile, netem "delay 100ms 10ms loss 1%", or the link options that
          'man netconfig' describes. Rates count IP bytes, and delays are one-way.{options}
TIME      30s, 10min, 1h30m, 2hours, 3days, 1week

examples:
  netconfig run profile 3g -- curl -O https://example.org/file
  netconfig client 80,443 profile 3g
  netconfig client https@example.org -t 2hours IN bw 6Mbit/s delay 20ms OUT bw 256Kbit/s delay 20ms
  netconfig client any@10.0.0.0/8,2001:db8::/32 profile adsl IN plr 1%
  netconfig server udp/5000-5010 SHARED bw 11Mbit/s delay 2ms
  netconfig client 8080 OUT netem delay 100ms 10ms loss 1%
  netconfig client 443 IN trace lte.down delay 20ms OUT trace lte.up delay 20ms
  netconfig simulate profile 802.11g-54 SHARED snr 23 --load 50%
  netconfig profile list
  netconfig show
  netconfig delete client 80,443

exit status: 0 done, 1 other failure, 2 bad input, 3 no such link, 4 not permitted, 5 service unavailable,
             99 a strict run was degraded or matched nothing
NETCONFIG_SOCKET names the backend's channel, if it is neither in /vsys nor /run/netconfig/netconfig.sock.
With no service installed, 'run --server' and 'topology' work as they are, and a plain 'run' works under sudo.""",
)

# The formatter would give each field a line, and the rows could no longer be read as a table.
# fmt: off
_ROWS = (
    PROGRAM,
    Command("run", "LINK -- COMMAND...", "give one command a link of its own", "run.run_command", (
        Flag("--to SELECTOR", "only traffic with these remote ports and addresses; by default any", "443@example.org"),
        Flag("--server COMMAND", "run this at the far end of the link, under the name server", "'iperf3 -s'"),
        Flag("--report FILE", "write the full report there, as JSON", "report.json"),
        Flag("--capture FILE", "write its packets there, as pcapng, from the first", "run.pcapng"),
        SNAP,
        Flag("--like REPORT", "in place of LINK: a report's link, with its seeds, tables and traces", "old.json"),
        SEED,
        Flag("--strict", "exit with 99 if the command succeeded, but the link was degraded, unused or removed"),
        Flag("--tolerance TIME", "how late a packet may be; by default 1 ms, or 2 % of the round trip if more", "5ms"),
        DRY_RUN,
    ), """\
The command and its children have the link for as long as the command runs. It keeps its terminal, signals and exit
status, and has the run's id in NETCONFIG_RUN. The link's report follows on stderr, with --json as JSON.

With --server, the two commands have a network to themselves. The command starts once the server listens, and the
server ends with the run. With --like, the report's own commands are shown, and run only if you give or confirm them.

examples:
  netconfig run profile 3g -- curl -O https://example.org/file
  netconfig run IN bw 6Mbit/s delay 20ms OUT delay 20ms --to 5201@10.0.0.5 -- iperf3 -c 10.0.0.5
  netconfig run profile lte --strict --report lte.json -- ./experiment.sh
  netconfig run profile satellite-geo -- bash
  netconfig run profile lte --server 'iperf3 -s' --report lte.json -- iperf3 -c server
  netconfig run --like lte.json

exit status: the command's; 126 it cannot be executed; 127 it is not found; 99 --strict failed.
If the link is refused, the command is not run: 2 bad input, 4 not permitted, 5 service unavailable."""),

    Command("sweep", "FILE [PART...]", "run every combination of some settings", "sweep.sweep", (
        Flag("-o DIR", "where to keep the trials, the tables and the figures", "results", required=True),
        Flag("--jobs N", "how many trials run at once; by default 1", "4"),
        Flag("--shard I/N", "run only the Ith of N parts, as one task of a job array does", "2/8"),
        Flag("--retry-failed", "run the trials that have failed again"),
        DRY_RUN,
    ), """\
Runs each combination as a run of its own, in a shuffled order, and repeats those that were degraded. Run it again to
go on after an interruption, or after adding values. With PARTs, which are other shards' directories, it merges those
and runs nothing. A trial gives a figure by printing 'RESULT NAME NUMBER', or iperf3's JSON. FILE is TOML:

  link = "profile {profile} IN queue {buffer}"
  command = ["./fetch.sh", "{cc}"]
  repeat = 5
  [vary]
  profile = ["3g", "lte"]
  buffer = ["1bdp", "8bdp"]
  cc = ["reno", "bbr"]

It may also have server, to, tolerance, seed, retries and timeout. Commands run in FILE's directory, with no shell.

examples:
  netconfig sweep study.toml -o results --jobs 4
  netconfig sweep study.toml -o results part1 part2

exit status: 0 all trials are ok; 1 some have failed or are missing; 99 some stayed degraded."""),

    Command("mahimahi", "[PROGRAM] [-- ARGUMENT...]", "mm-delay, mm-link and Mahimahi's other shells",
            "mahimahi.mahimahi", (Flag("--bin", "print the folder that holds them"),), """\
With that folder on your PATH, scripts for mm-delay, mm-link, mm-loss, mm-onoff and mm-intermittent run unchanged. Each
shell is a run, and ends with its verdict. Unlike Mahimahi's, they share the node's ports and addresses.

examples:
  netconfig mahimahi --bin
  netconfig mahimahi mm-delay -- 20 curl example.org"""),

    Command("config", "TYPE SELECTOR [LINK]", "create a link, or change it in place", "links.config",
            (LIFETIME, *CHANGE_FLAGS)),
    Command("refresh", "TYPE SELECTOR [LINK]", "start its lifetime again; a LINK is ignored", "links.refresh",
            (LIFETIME, *CHANGE_FLAGS)),
    Command("reset", "TYPE SELECTOR", "start its counters and fidelity again", "links.reset",
            (Flag("-t TIME", "a new lifetime; by default the expiry stays", "2hours"), *CHANGE_FLAGS)),
    Command("delete", "TYPE SELECTOR", "remove a link; 'delete all' removes all of yours", "links.delete",
            CHANGE_FLAGS),
    Command("delete all", "", "remove all your links", "links.delete_all", CHANGE_FLAGS),
    Command("show", "[SUBJECT]", "your links, or their ipfw rules or pipes", "links.show",
            (SLIVER, Flag("--watch", "show it again every second"))),

    Command("profile", "", "the profiles of links, and your own", default="list"),
    Command("profile list", "", "all, with their rates, round trips and loss", "profile.list_all", (SLIVER,)),
    Command("profile show", "PROFILE", "one, by its name or its file", "profile.show", (SLIVER,)),
    Command("profile add", "NAME FILE", "store a profile of your own", "profile.add", CHANGE_FLAGS),
    Command("profile delete", "PROFILE", "remove one that you stored", "profile.delete", CHANGE_FLAGS),

    Command("simulate", "LINK", "run a link offline: throughput, delay and loss", "simulate.simulate", (
        Flag("--load RATE", "such as 5Mbit/s, 200pps, 80% or burst; by default 100% of what each pipe carries", "80%"),
        Flag("--size BYTES", "each packet's IP bytes; by default the link's MTU", "1500"),
        Flag("--packets N", "how many to send; by default 10000, or more for a long queue or trace", "10000"),
        Flag("--time TIME", "how long to send, in place of --packets", "10s"),
        Flag("--poisson", "space the packets at random"),
        Flag("--flows N", "spread them over so many flows", "4"),
        Flag("--ecn", "let them be marked for congestion"),
        Flag("--l4s", "send them with ECT(1), as an L4S sender does"),
        Flag("--arrivals FILE", "send these instead: lines of 'time_ms bytes'", "arrivals.txt"),
        Flag("--fates", "print what became of each packet"),
        SEED, SLIVER,
    )),

    Command("report", "[ID | last | TYPE SELECTOR | run RUN]", "reports for a paper", "report.report", (SLIVER,), """\
Alone, it lists the kept reports of your links that have ended; ID or last gives one of those. TYPE SELECTOR or run RUN
gives a link's report as it stands, or its final one if it has ended.

A report has what a paper needs: versions, options, seeds, hashes of profiles and tables, changes, counters and gaps.
With --json it is the document that 'netconfig run --report FILE' writes.

examples:
  netconfig report client 443 --json > experiment.json
  netconfig delete client 443; netconfig report last"""),

    Command("export", "[FILE]", "save all your links and profiles", "export.export", (SLIVER,), """\
Writes all your standing links, with their seeds, and your stored profiles, tables and traces, as JSON. Without FILE it
goes to standard output. 'netconfig apply' restores it, on this node or another. Runs and expiry times are left out.

examples:
  netconfig export setup.json
  netconfig export | ssh other-node netconfig apply -"""),

    Command("apply", "FILE", "restore what export saved", "export.apply", (
        Flag("-t TIME", "the lifetime of the links that are created or changed", "2hours"),
        Flag("--prune", "also delete the stored profiles and traces that the file lacks"),
        *CHANGE_FLAGS,
    ), """\
Makes your standing links those of a file from 'netconfig export', and stores its profiles, wholly or not at all.
Links that the file lacks are deleted, and one that is already as it says is not touched. FILE - is standard input.

examples:
  netconfig apply setup.json --dry-run
  netconfig apply setup.json -t 1week"""),

    Command("trace", "", "recorded and synthetic traces, for the option 'trace'", details="""\
FILE is recognised by its content, also when gzipped; - is standard input. It may be a Mahimahi trace; a time series
as CSV, with a header such as time_s,bandwidth_mbps,delay_ms,loss_pct; a JSON bandwidth log; iperf3's JSON; the Starlink
CSV; the log of ping, fping, mtr or irtt; RplTrc's actions, binary or as text; or a state graph or timeline.

examples:
  netconfig trace info lte.down
  netconfig trace convert bus.log bus.csv --columns time:s,bw:Mbit/s
  netconfig run IN trace bus.csv -- curl example.org"""),
    Command("trace info", "FILE", "what a link would make of the file", "trace.info", TRACE_FLAGS),
    Command("trace convert", "FILE OUT", "write it in another format", "trace.convert", under(
        "for convert",
        Flag("--to FORMAT", "by default OUT's ending tells: csv (.csv), mahimahi (.mahimahi, .down, .up), rpltrc "
             "(.rpltrc, .bin), actions (.actions, .txt), or engine (.json, with its recordings beside it, for ipfw)",
             "csv"),
        Flag("--side SIDE", "downlink or uplink, of a trace that has both", "downlink"),
        Flag("--bin TIME", "how long a row of CSV lasts, when made from packet deliveries; by default 100ms", "100ms"),
    ) + TRACE_FLAGS),
    Command("trace generate", "", "make one with long-range dependence", details="""\
fgn and farima need --mean and --deviation. MEASUREMENT is anything that 'netconfig fit' reads.

examples:
  netconfig trace generate fgn --mean 40ms --deviation 5ms --hurst 0.85 -o delays.bin
  netconfig trace generate farima --mean 10Mbit/s --deviation 2Mbit/s --ar 0.5 --samples 6000 -o rate.csv
  netconfig trace generate mwm ping.txt --samples 1000000 -o path.bin"""),
    Command("trace generate fgn", "", "fractional Gaussian noise", "trace_generate.generate",
            (*NEW_TRACE_FLAGS, HURST)),
    Command("trace generate farima", "", "the same with short-range terms", "trace_generate.generate", (
        *NEW_TRACE_FLAGS, HURST,
        Flag("--ar A,...", "farima's autoregressive coefficients", "0.5"),
        Flag("--ma M,...", "farima's moving-average coefficients", "0.3"),
    )),
    Command("trace generate mwm", "MEASUREMENT", "multifractal wavelets, fitted to each steady piece",
            "trace_generate.generate",
            (*NEW_TRACE_FLAGS, Flag("--no-segments", "fit mwm to the measurement as a whole"), *MEASUREMENT_FLAGS)),

    Command("fit", "MEASUREMENT", "make a profile from the output of ping or irtt", "fit.fit", (
        Flag("-o PROFILE", "write it there; if no named shape fits, with a table of the measured one", "path.toml"),
        *FIT_FLAGS, *MEASUREMENT_FLAGS,
    ), """\
Prints a profile with the delay, jitter, correlation, loss and duplication of a measured path. MEASUREMENT is the
output of ping in any language, fping, mtr --raw or PowerShell's Test-Connection, irtt's JSON, or a table with a column
of delays; - is standard input.

examples:
  ping -D -c 3000 -i 0.2 example.org > ping.txt
  netconfig fit ping.txt > path.toml
  netconfig run profile path.toml -- ./experiment"""),

    Command("capture", "[TYPE SELECTOR | run RUN | topology NAME A B]", "a link's packets, each with its fate",
            "capture.record", (
        Flag("-o FILE", "where to write; - is standard output", "link.pcapng", required=True),
        Flag("--time TIME", "stop after so long, such as 30s, 5min or 1h30m", "30s"),
        Flag("--packets N", "stop after so many packets", "1000"),
        SNAP,
        SLIVER,
    ), """\
Writes the packets of one of your links as pcapng, each with its fate and delay in its comment. The link can be left out
if you have only one. On a topology's edge, what leaves A counts as out.
It goes on until Ctrl-C, the end of the link, or a limit. 'netconfig plot FILE' draws it.

examples:
  netconfig capture client 443 -o web.pcapng --time 30s
  netconfig capture -o - | tshark -r - -T fields -e ip.len -e frame.comment"""),

    Command("topology", "", "run programs on the hosts of a whole network", default="list", details="""\
Runs unmodified programs on the hosts of a map, with each hop's rate, delay, loss and queue. On a host, the other nodes
resolve by name.

MAP is recognised by its content, also when compressed; - is standard input. It may be GML (Topology Zoo, Shadow),
GraphML, ModelNet's XML, CAIDA's AS relationships, a matrix of measured pairs, or our TOML.

examples:
  netconfig topology check Geant2012.gml --bw 1Gbit/s
  netconfig topology convert pings.csv --cells rtt:ms -o pings.toml
  netconfig topology generate ring --routers 4 --link 'bw 20Mbit/s delay 5ms' -o ring.toml
  netconfig topology up ring.toml
  netconfig topology show ring
  netconfig topology down ring"""),
    Command("topology up", "MAP", "start a topology", "topology.up", (
        Flag("--name NAME", "what up calls the topology; by default the file's name", "geant"),
        SEED, LIFETIME, *CHANGE_FLAGS, *MAP_FILE_FLAGS,
    )),
    Command("topology exec", "TOPOLOGY HOST [-- COMMAND...]", "run a command, or a shell, on a host",
            "topology.execute", (SLIVER, Flag("--net-admin", "let exec's command configure the host's network"))),
    Command("topology down", "TOPOLOGY", "end it, and the processes on its hosts", "topology.down",
            (*CHANGE_FLAGS, Flag("--strict", "down exits with 99 if fidelity was degraded or nothing was sent"))),
    Command("topology list", "", "your topologies", "topology.list_all", (SLIVER, ALL)),
    Command("topology show", "TOPOLOGY", "its hosts, pipes and fidelity", "topology.show", (SLIVER, ALL)),
    Command("topology path", "TOPOLOGY A B", "the route from A to B", "topology.path", (SLIVER,)),
    Command("topology refresh", "TOPOLOGY", "start its lifetime again", "topology.refresh", (LIFETIME, *CHANGE_FLAGS)),
    Command("topology set", "TOPOLOGY A [B] LINK", "alter the edges between A and B, or all of A's", "topology.change",
            CHANGE_FLAGS, details="A and B are nodes, and OUT leads away from A."),
    Command("topology reset", "TOPOLOGY A [B]", "give them the map's options again", "topology.change", CHANGE_FLAGS),
    Command("topology fail", "TOPOLOGY A [B]", "fail an edge or a node; routes follow at once", "topology.change",
            CHANGE_FLAGS),
    Command("topology restore", "TOPOLOGY A [B]", "bring it back", "topology.change", CHANGE_FLAGS),
    Command("topology move", "TOPOLOGY A X Y", "move a node with a radio, in metres", "topology.change", CHANGE_FLAGS),
    Command("topology cross", "TOPOLOGY FILE|off", "load the pipes with traffic that has no packets", "topology.change",
            CHANGE_FLAGS, details="The FILE of cross has lines such as A,B,5Mbit/s."),
    Command("topology play", "TOPOLOGY FILE", "make such changes in time", "topology.play", (START, *CHANGE_FLAGS),
            details="""\
The FILE of play has lines such as 'at 10s fail A B' or 'at 0s move A 90 0 speed 2m/s'.
'netconfig topology random --dry-run' prints such lines."""),
    Command("topology random", "TOPOLOGY CHANGE", "make them at random", "topology.play", (
        START, SEED, *CHANGE_FLAGS, *under(
            "for random",
            Flag("--every TIME", "the time between changes; by default 5s", "5s"),
            Flag("--for TIME", "how long it goes on; by default 1min", "2min"),
            Flag("--share PERCENT", "how many of the edges or nodes change; by default 10%", "10%"),
            Flag("--by PERCENT", "how much vary changes them; by default 25%", "25%"),
        ),
    )),
    Command("topology check", "MAP", "describe a map, and check its links", "topology_maps.check", MAP_FILE_FLAGS),
    Command("topology convert", "MAP", "write it as our TOML", "topology_maps.convert", (MAP_OUTPUT, *MAP_FILE_FLAGS)),
    Command("topology generate", "", "make a map", details="""\
examples:
  netconfig topology generate ring --routers 20 --hosts 20 --link 'bw 20Mbit/s' --access 'bw 2Mbit/s' -o ring.toml
  netconfig topology generate transit-stub --hosts 10 --machines a,b,c -o 1000-hosts.toml"""),
    Command("topology generate star", "", "one router, by default with 4 hosts", "topology_maps.generate",
            NEW_MAP_FLAGS),
    Command("topology generate ring", "", "routers in a ring", "topology_maps.generate",
            (*NEW_MAP_FLAGS, Flag("--routers N", "how many a ring has; by default 4", "20"))),
    Command("topology generate dumbbell", "", "two routers, by default with 2 hosts each", "topology_maps.generate",
            NEW_MAP_FLAGS),
    Command("topology generate transit-stub", "", "transit domains with stub domains", "topology_maps.generate", (
        *NEW_MAP_FLAGS, *under(
            "for transit-stub",
            Flag("--transits N", "transit domains; by default 2", "2"),
            Flag("--transit-routers N", "routers in each; by default 5", "5"),
            Flag("--stubs N", "stub domains on each of those routers; by default 2", "2"),
            Flag("--stub-routers N", "routers in each stub domain; by default 5", "5"),
            Flag("--seed N", "by default 1", "7"),
        ),
    )),

    Command("plot", "FILE", "draw a trace, a fit, a capture or a map", "plot.plot", (
        Flag("-o IMAGE", "where to draw it: a name that ends in .png, .svg or .pdf", "plot.png", required=True),
        Flag("--as KIND", "trace, fit, capture or map. A column of delays needs --as fit", "fit"),
        Flag("--bin TIME", "the time over which each point of a trace or a capture is a mean", "500ms"),
        Flag("--title TEXT", "in place of the file's name", "'LTE, driving'"),
        Flag("--no-title", "leave the title out"),
        *TRACE_FLAGS, *FIT_FLAGS, *MEASUREMENT_FLAGS, *MAP_FILE_FLAGS,
    ), """\
Draws what FILE holds, which its content tells:
  a trace          its capacity, delay and loss, over time or over packets
  a measurement    ping's or irtt's output, against the profile that 'netconfig fit' makes of it
  a capture        each direction's capacity, throughput, delay and drops, from 'netconfig capture'
  a map            its hosts, routers and edges

examples:
  netconfig plot lte.down -o lte.png
  netconfig plot ping.txt -o fit.svg --no-title
  netconfig plot Geant2012.gml -o geant.png"""),

    Command("quota", "", "your limits, and how much of them you use", "quota.quota", (SLIVER,), """\
The node's policy sets the limits, and the names are the policy's keys.

examples:
  netconfig quota
  sudo netconfig quota --sliver alice --json"""),

    Command("doctor", "", "check the node, and learn why a link matches nothing", "doctor.doctor", (SLIVER,), """\
Checks the node: the channel, the kernel, the engine, its interfaces and cgroup2. It works when the backend is down.
For each of your links that has matched nothing, it looks at your sockets and says why. So run it while the program
that the link is meant for is running.

examples:
  netconfig doctor
  sudo netconfig doctor --sliver alice --json

exit status: 1 if a check failed. A warning leaves it 0."""),

    Command("login", "", "a link to the dashboard, or a token for its API", "login.login", (
        Flag("--read-only", "the link or the token may change nothing"),
        Flag("--url URL", "where your browser finds the dashboard, as through ssh -L", "http://localhost:9000"),
        Flag("--token", "print a token for the API, in place of a link"),
        Flag("--name NAME", "the token's name in the list", "grafana"),
        Flag("-t TIME", "the token's lifetime; by default a year", "90days"),
        Flag("--list", "list your tokens and sessions"),
        Flag("--revoke ID|all", "end one of those, or all", "12"),
        *CHANGE_FLAGS,
    ), """\
A link works once, within five minutes. A token is shown only once.
Root gets an administrator's, under sudo too, unless it names a --sliver.

examples:
  netconfig login
  curl -H "Authorization: Bearer $(netconfig login --token -t 1h)" http://127.0.0.1:8470/api/v1/links
  sudo netconfig login --token --read-only --name prometheus"""),

    Command("admin", "", "for root: slivers, audit log, suspension, backup", default="slivers", details="""\
For root. SLIVER is a user's name, a uid, or a name from the policy.

examples:
  netconfig admin audit alice --since 1day
  netconfig admin remove alice client 80,443
  netconfig admin suspend alice --reason 'floods the node'
  netconfig admin backup /srv/backups/netconfig.db
  netconfig admin reload --dry-run"""),
    Command("admin slivers", "", "every sliver with its use and limits, the greatest load first", "admin.slivers"),
    Command("admin audit", "[SLIVER]", "who changed what, and when", "admin.audit", (SLIVER, *under(
        "for audit",
        Flag("--since TIME", "such as 2h, 3days, 2026-01-31 or 2026-01-31T14:00", "2h"),
        Flag("--until TIME", "only what is older, written as for --since", "1h"),
        Flag("--actor USER", "only what this person did, by command, sudo or token", "alice"),
        Flag("--link WORDS", "only entries about this link, port, topology or profile", "'client 80'"),
        Flag("--action ACTION", "only entries of this action, such as created", "deleted"),
        Flag("--search TEXT", "only entries with all of these words", "443"),
        Flag("--limit N", "how many entries; by default 100, and at most 1000", "50"),
        Flag("--before ID", "for the page of older entries", "1200"),
    ))),
    Command("admin remove", "SLIVER TYPE SELECTOR | SLIVER run RUN | SLIVER all", "remove links; no process is ended",
            "admin.remove", CHANGE_FLAGS),
    Command("admin suspend", "SLIVER", "stop emulating its links, and refuse it new ones", "admin.suspend",
            (*CHANGE_FLAGS, Flag("--reason TEXT", "why it is suspended", "'floods the node'"))),
    Command("admin resume", "SLIVER", "end its suspension", "admin.resume", CHANGE_FLAGS),
    Command("admin forget", "SLIVER", "remove everything of a user's, for good", "admin.forget", CHANGE_FLAGS),
    Command("admin backup", "[FILE]", "save the database, the traces and root's ruleset", "admin.backup", (DRY_RUN,)),
    Command("admin restore", "FILE", "put a backup in their place; tokens stay as they are", "admin.restore",
            (DRY_RUN,)),
    Command("admin reload", "", "read the policy file again", "admin.reload", (DRY_RUN,)),

    Command("completion", "[SHELL] [-- WORD...]", "the script that makes your shell complete all this",
            "completion.completion", details="""\
The shell then completes commands, flags, link options, and the names of your links, profiles and topologies.
'make install' installs all three scripts. If your shell does not find its own, load it from the shell's start-up file.
The scripts ask 'netconfig completion -- WORD...' what the last word may become.

examples:
  eval "$(netconfig completion bash)"
  eval "$(netconfig completion zsh)"
  eval "$(netconfig completion fish)\""""),

    Command("help", "[COMMAND...]", "more on one of these", "help.show"),
)
# fmt: on

COMMANDS = {command.name: command for command in _ROWS}


def subcommands(parent: Command) -> dict[str, Command]:
    """Return the commands directly below `parent`, by their last word."""
    parts = ((name.rpartition(" "), command) for name, command in COMMANDS.items() if name)
    return {word: command for (above, _, word), command in parts if above == parent.name}


def find_command(words: list[str]) -> tuple[Command, list[str]]:
    """Return the command that the first words name, and the other words."""
    command = PROGRAM
    while words and (below := subcommands(command).get(words[0].lower())):
        command, words = below, words[1:]
    return command, words
