// Counts the packets that were meant for a pipe and never reached the daemon.
#pragma once

#include "holder.h"
#include "select.h"

static const struct misses no_misses;

INLINE __u32 segments_of(struct __sk_buff *skb) { return skb->gso_segs ?: 1; }

GLOBAL int count_on_pipe(__u32 space, __u32 pipe, __u64 cause, __u32 segments) {
    struct miss_key key = {space, pipe};
    struct misses *counts = bpf_map_lookup_elem(&misses, &key);
    if (!counts) {
        bpf_map_update_elem(&misses, &key, &no_misses, BPF_NOEXIST);
        counts = bpf_map_lookup_elem(&misses, &key);
    }
    if (!counts || cause >= CAUSES) return 0;
    struct miss *miss = &counts->by_cause[cause];
    miss->last_at = bpf_ktime_get_ns();
    if (!miss->first_at) miss->first_at = miss->last_at;
    atomic_add(&miss->segments, segments);
    return 0;
}

// On the pipe of the current choice, and on those of the runs around it.
GLOBAL int count_miss(__u32 cause, __u32 segments) {
    enum { MOST_NESTED = 32 };
    const struct choice *choice = current_choice();
    struct scan *scan = current_scan();
    if (!choice || !scan) return 0;
    if (choice->owner == ADMIN)
        return count_on_pipe(choice->exit ? OF_WIRES : OF_ADMIN, choice->verdict, cause, segments);
    if (choice->verdict == ASK) return 0;
    count_on_pipe(OF_SLIVERS, choice->verdict, cause, segments);
    for (int depth = 0; depth < MOST_NESTED && scan->is_of_run; depth++) {
        scan->is_of_run = false;
        scan_selector();
        if (scan->is_of_run) count_on_pipe(OF_SLIVERS, scan->verdict, cause, segments);
    }
    return 0;
}

// Whether a link of that holder's matches the current packet, going that way. It becomes the current choice.
INLINE bool holder_wants(struct choice *choice, __u32 holder, bool inbound) {
    *choice = (struct choice){.sliver = sliver_of(holder), .run = run_of(holder), .owner = sliver_of(holder)};
    return choice->sliver != ADMIN && choose(inbound);
}
