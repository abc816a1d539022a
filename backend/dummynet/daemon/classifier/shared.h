// What the classifier shares with the daemon. `src/kernel/abi.rs` mirrors it.
#pragma once

#include "kernel.h"

#define MAP(name, kind, entries, flags, key_type, value_type)                                                          \
    struct {                                                                                                           \
        int (*type)[BPF_MAP_TYPE_##kind];                                                                              \
        int (*max_entries)[entries];                                                                                   \
        int (*map_flags)[flags];                                                                                       \
        key_type *key;                                                                                                 \
        value_type *value;                                                                                             \
    } name SEC(".maps")

INLINE void *entry(void *array, __u32 index) { return bpf_map_lookup_elem(array, &index); }

// A variable for the packet that this CPU is classifying. A program runs to its end before the next starts there.
#define PER_CPU(name)                                                                                                  \
    MAP(name##_of_cpu, PERCPU_ARRAY, 1, 0, __u32, struct name);                                                        \
    INLINE struct name *current_##name(void) { return entry(&name##_of_cpu, 0); }

enum {
    OWNERS = 1 << 17,
    // The owner of the administrator's ruleset, and the sliver of a packet that has none.
    ADMIN = 0,
    CHUNKS = 1 << 19,
    TERMS_IN_CHUNK = 4,
    CHUNKS_IN_SELECTOR = 1025,
    RING_BYTES = 64 << 20,
    BATCH = 32,
    MOST_WORKERS = 8,
    // Each worker injects, and so does the thread that sends ICMP errors.
    INJECTORS = MOST_WORKERS + 1,
    PRIVATE_MTU = 65521,
};

// Set by the loader.
volatile const __u64 injector_cookies[INJECTORS] = {};
volatile const __u64 witness_cookie = 0;
volatile const __u32 home_namespace = 0;
volatile const __u32 private_device = 0;
volatile const __u32 workers = 1;
// Those of the sockets for packets on trial: TCP and UDP over IPv4, and then over IPv6.
volatile const __u16 trial_ports[4] = {};

// In network order. IPv4 is mapped, as ::ffff:a.b.c.d.
struct address {
    __u64 high, low;
};
MAP(local_addresses, HASH, 1 << 16, BPF_F_NO_PREALLOC, struct address, __u8);
// Networks that are local by a route alone (AnyIP).
struct __attribute__((packed)) prefix {
    __u32 length;
    struct address address;
};
MAP(local_routes, LPM_TRIE, 1 << 16, BPF_F_NO_PREALLOC, struct prefix, __u8);

MAP(sliver_of_uid, HASH, OWNERS, BPF_F_NO_PREALLOC, __u32, __u32);
// A holder is a sliver, plus OWNERS times the number of its run.
MAP(holder_of_cgroup, HASH, 2 * OWNERS, BPF_F_NO_PREALLOC, __u64, __u32);
// By interface. The node's own traffic is met on the device above a PORT. Rules look at what crosses between BRIDGED
// ones. Anyone can send to a SEALED one, so it takes only the frames of other engines, which are signed.
enum { PORT = 1, BRIDGED = 2, WIRED = 4, SEALED = 8 };
enum { ETHER_ENGINES = 0x88b5 };
struct guest {
    __u32 sliver, roles;
};
MAP(guests, HASH, OWNERS, BPF_F_NO_PREALLOC, __u32, struct guest);
// By interface, for those that have any of these. A TUNNEL may go by a packet's route, and one that NEEDS_ROUTE always
// does. fq PACES by a packet's time of departure, and etf LAUNCHES by it. A FOREIGN link has a header that we cannot
// send.
enum { TUNNEL = 1, NEEDS_ROUTE = 2, PACES = 4, LAUNCHES = 8, FOREIGN = 16 };
MAP(devices, HASH, OWNERS, BPF_F_NO_PREALLOC, __u32, __u32);
// Whether each of those maps holds anything, and whether rules ask for uids and there are entries. What a node does not
// use costs it nothing.
struct kinds {
    __u32 cgroups, guests, devices, local_routes, credentials, transit;
};
MAP(kinds, ARRAY, 1, BPF_F_MMAPABLE, __u32, struct kinds);

// A tag is zero for the whole interface, or one of these with its number.
enum { VLAN_TAG = 1 << 24, MPLS_TAG = 2 << 24, TAG_NUMBER = (1 << 24) - 1 };
struct wire_end {
    __u32 ifindex, tag;
};
enum { KEEPS_ADDRESSES, TO_SENDER, TO_NEXT_HOP };
struct wire {
    struct wire_end exit;
    __u32 pipe, slack_us;
    __u8 next_hop[6];
    __u16 addressing;
};
MAP(wires, HASH, 1 << 14, BPF_F_NO_PREALLOC, struct wire_end, struct wire);

// The ports that some selector names. Other packets are let go before their owner is looked up.
enum { TCP_LOCAL = 1, TCP_REMOTE = 2, UDP_LOCAL = 4, UDP_REMOTE = 8, PORTLESS = 16 };
struct interest {
    __u8 port[1 << 16];
    __u8 any_port;
};
MAP(interest, ARRAY, 1, BPF_F_MMAPABLE, __u32, struct interest);

struct owner {
    // By direction, outbound first. Zero for none. A changed selector gets a new number.
    __u32 selector[2];
    // Ring bytes, written by the classifier and by the daemon.
    __u64 taken, drained;
    // How many workers are far behind with this owner's packets.
    __u32 crowded_workers;
    // Of all its pipes, out and in together.
    __u32 longest_delay_ms;
};
MAP(owners, ARRAY, OWNERS, BPF_F_MMAPABLE, __u32, struct owner);

// A selector is a list of rules, a rule an AND of clauses, a clause an OR of terms, a term a range of one field.
enum { RUN, PROTOCOL, LOCAL_PORT, REMOTE_PORT, LOCAL_IPV4, REMOTE_IPV4, LOCAL_IPV6, REMOTE_IPV6, IS_TRANSIT, FIELDS };
// A GATE stands before rules that all need its range. Other packets go on at the term whose place is its verdict.
// A packet crosses the pipe of every rule OF_RUN that it matches, since runs nest.
enum { ENDS_CLAUSE = 1, ENDS_RULE = 2, GATE = 4, OF_RUN = 8 };
// Verdicts besides a pipe's number. With `ASK`, the daemon's matcher decides.
#define PASS 0U
#define ASK 0xffffffffU
struct wide {
    __u64 low, high;
};
struct term {
    struct wide least, most;
    __u32 verdict;
    // How long the packet may lie in the ring without leaving late.
    __u16 slack_us;
    __u8 field, ends;
};
struct chunk_key {
    __u32 selector, index;
};
struct chunk {
    struct term terms[TERMS_IN_CHUNK];
};
MAP(chunks, HASH, CHUNKS, BPF_F_NO_PREALLOC, struct chunk_key, struct chunk);

// Segments that were meant for a pipe and never reached the daemon.
enum { OF_ADMIN, OF_SLIVERS, OF_WIRES };
struct miss_key {
    __u32 space, pipe;
};
// The first were dropped, and all others went on unemulated. `docs/fidelity.md` explains each.
enum cause {
    NO_CAUSE,
    RING_FULL,
    STALLED,
    IPSEC,
    ROUTE,
    TLS_OFFLOAD,
    TIMESTAMPING,
    OFFLOAD,
    MULTICAST,
    NAT,
    LINK_LOCAL,
    EARLY_FRAGMENT,
    DEPARTURE_TIME,
    DEVICE,
    FORGOTTEN,
    CAUSES
};
struct misses {
    struct miss {
        __u64 segments, first_at, last_at;
    } by_cause[CAUSES];
};
MAP(misses, HASH, 2 * OWNERS, BPF_F_NO_PREALLOC, struct miss_key, struct misses);

struct reader {
    // When a packet first found the daemon not reading. The daemon clears it.
    __u64 waiting_since;
    // When the daemon will look at the ring without being woken.
    __u64 awake_by;
    // Each worker has a cache line to itself.
    __u64 spare[6];
};
MAP(readers, ARRAY, MOST_WORKERS, BPF_F_MMAPABLE, __u32, struct reader);

// What a packet needs to go on as if it had not been taken.
enum { INBOUND = 1, IPV6 = 2, HAS_PORTS = 4, FRAGMENT = 8, UNFINISHED_CHECKSUM = 16, HAS_VLAN = 32, OF_GUEST = 64 };
enum {
    TRANSIT = 1 << 7,
    NOT_IP = 1 << 8,
    // The device has vouched for its checksum.
    VERIFIED = 1 << 9,
    // The kernel took it for this node's, whatever its Ethernet address.
    FOR_HOST = 1 << 10,
    // Its socket would send it in fragments, once it knew of a lower MTU.
    MAY_FRAGMENT = 1 << 11,
    // No link of a sliver's is to have it again, once it is given back.
    SLIVER_DONE = 1 << 12,
    // It has met those rules on an earlier pass.
    SKIPS_SLIVER = 1 << 13,
    SKIPS_ADMIN = 1 << 14,
    // It goes over loopback to a socket of the same sliver, and its sender is the end that opened the connection.
    BOTH_ENDS = 1 << 15,
    FROM_OPENER = 1 << 16,
    // An ICMP error. The record has the protocol and the ports of the packet that it quotes.
    QUOTES = 1 << 17,
    // The daemon has made it, and it is to be classified like any other.
    FRESH = 1 << 18,
};
struct origin {
    __u32 ifindex, mark, priority;
    __u16 vlan_protocol, vlan_tag;
    __u32 flags;
};
// Indexed by the mark with which the daemon sends.
MAP(origins, ARRAY, (BATCH * INJECTORS), BPF_F_MMAPABLE, __u32, struct origin);

// When each witness came out of its CPU's backlog. A witness carries its place in here.
enum { WITNESSES = 1 << 15 };
MAP(witnesses, ARRAY, WITNESSES, BPF_F_MMAPABLE, __u32, __u64);

// For each trial, the time of the last packet that was found to be its user's.
enum { TRIALS = 1 << 15 };
MAP(verdicts, ARRAY, TRIALS, BPF_F_MMAPABLE, __u32, __u64);

// The frame follows. `network` and `transport` are offsets into it.
struct record {
    __u64 at;
    struct origin origin;
    __u32 length, sliver, charged_to, gso_size;
    __u16 local_port, remote_port, transport;
    __u8 network, protocol;
    __u32 run, came_by, uid_plus_one, gid_plus_one, wire_pipe;
    // How long fq would have held it.
    __u32 hold_us;
    // Zero, or its tag if it is on trial. The other half only pads.
    __u32 trial, unused;
    // With BOTH_ENDS, the receiver's.
    __u16 peer_run;
    __u16 quoted_protocol;
};

// One for each worker. The loader shrinks those that are not used.
#define RINGS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define RING(worker)                                                                                                   \
    struct {                                                                                                           \
        int (*type)[BPF_MAP_TYPE_RINGBUF];                                                                             \
        int (*max_entries)[RING_BYTES];                                                                                \
    } ring##worker SEC(".maps");
RINGS(RING)
