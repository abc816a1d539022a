"""The text of `netconfig --help`."""

HELP = """\
netconfig puts your own traffic through emulated links. Other users' traffic is not touched.

usage:
  netconfig run LINK [--to SELECTOR] -- COMMAND...   give one command a link of its own
  netconfig [config] TYPE SELECTOR [-t TIME] LINK    create a link, or change it in place
  netconfig refresh TYPE SELECTOR [-t TIME]          start its lifetime again
  netconfig reset TYPE SELECTOR [-t TIME]            start its counters and fidelity again
  netconfig delete TYPE SELECTOR | delete all        remove it, or all of yours
  netconfig show [links|rules|pipes] [--watch]       your links, or their ipfw rules or pipes
  netconfig profile list | show NAME                 the profiles, with their rates, round trips and loss
  netconfig profile add NAME FILE | delete NAME      store a profile of your own, or remove it
  netconfig simulate LINK [LOAD] [--fates]           run a link offline: throughput, delay and loss
  netconfig report [ID | TYPE SELECTOR]              reports for a paper: of ended links, or of a live one
  netconfig export [FILE] | apply FILE               save all your links and profiles, or restore them
  netconfig trace info|convert|generate ...          recorded and synthetic traces, for the option 'trace'
  netconfig fit FILE                                 make a profile from the output of ping or irtt
  netconfig capture [TYPE SELECTOR] -o FILE          a link's packets as pcapng, each with its fate
  netconfig topology up|exec|down|...                run programs on the hosts of a whole network
  netconfig plot FILE -o IMAGE                       draw a trace, a fit, a capture or a map
  netconfig quota                                    your limits, and how much of them you use
  netconfig doctor                                   check the node, and learn why a link matches nothing
  netconfig login [--token]                          a link to the dashboard, or a token for its API
  netconfig admin ...                                for root: slivers, audit log, suspension, backup
  netconfig completion bash|zsh|fish                 the script that makes your shell complete all this
  netconfig help COMMAND                             more on one of them; 'man netconfig' has every link option

TYPE      client    your programs connect to these remote ports
          server    your programs listen on these local ports
          service   both, through the same pipes
SELECTOR  [tcp/|udp/]PORTS[@ADDRESSES]
          PORTS     any (which includes ping), or numbers, ranges and service names, joined by commas
          ADDRESSES the remote end: addresses, prefixes and host names, joined by commas
LINK      [profile NAME] [IN OPTIONS] [OUT OPTIONS], or SHARED OPTIONS for one pipe both ways
          A direction that is left out is not emulated. NAME is one from 'profile list', or a FILE.
FILE      our TOML, Facebook ATC's JSON, netem's options, or a dummynet delay profile
OPTIONS   bw 1.5Mbit/s    bandwidth, in IP bytes        delay 20ms      one way
          plr 0.1%        random loss                   queue 50        in packets, or bytes as 64KB
          burst 10KB      sent at once after a rest     mtu 1400        the path's MTU [blackhole]
          seed 7          repeat the same losses        profile NAME    that side of a profile
          jitter 3ms      deviation of the delay        distribution normal|uniform|pareto|heavytail|FILE
          loss-burst 4    mean length of a loss         duplicate 1%, reorder 1%, corrupt 1%, ber 1e-6
          wifi 54|auto    802.11b or g at that rate     snr 25, fading 4, netload 10%, collision 5%
          airtime FILE    a dummynet delay profile      overhead 10, atm, slot 1ms-5ms
          codel, fq_codel, pie, red, gred, drd, ecn     netem "delay 100ms 10ms loss 1%"
          spill           keep a long queue or delay on disk, if your quota has spill_bytes
          trace FILE      Mahimahi, CSV, JSON, RplTrc, a graph of states or a timeline; it loops
          trace-once, trace-offset 30s, trace-start first-packet|2030-01-31T12:00:00Z, trace-per-flow
LOAD      --load 5Mbit/s|200pps|80%|burst   --size BYTES   --packets N | --time 10s   --poisson   --flows N   --ecn
          --arrivals FILE   --seed N. The default is 10000 packets of 1500 bytes, at 100% of what each pipe carries.
TIME      30s, 10min, 1h30m, 2hours, 3days, 1week. The default is a day, unless the site sets another.

flags:
  --json           print the result, or the error, as JSON
  --dry-run        check a change and print its ipfw commands, without making it
  --sliver USER    act for that user or uid (root only; filled in under sudo)
  --version        print the version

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
NETCONFIG_SOCKET names the backend's channel, if it is neither in /vsys nor /run/netconfig/netconfig.sock."""
