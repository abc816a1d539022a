// Copies a packet to the ring, or counts why it could not.
#pragma once

#include "buffer.h"
#include "misses.h"
#include "trials.h"

// With the daemon dead or stuck for this long, traffic flows unemulated.
#define STALL (500 * MILLISECOND)

// What a crowded owner may have in the ring. It takes so little time to read that others do not wait behind it.
#define CROWDED_SHARE (128 << 10)

// What is MISSED was wanted, but goes on as if LEFT. What is SUNK has been taken too, but the original is still of
// use: see `needs_sink`. So it is of what is TRIED.
enum outcome { LEFT, MISSED, TAKEN, SUNK, TRIED };

INLINE bool is_taken(int outcome) { return outcome >= TAKEN; }

// A reservation's size must be a constant, hence the classes. The last holds the largest packet that Linux builds.
#define SIZE_CLASSES(X) X(256) X(2048) X(16384) X(66000) X(140000) X(530000)

INLINE __u32 size_class(__u32 length) {
#define FITS(class)                                                                                                    \
    if (length <= class) return class;
    SIZE_CLASSES(FITS)
    return 0;
}

// As in `src/packets/links/shard.rs`. Where the daemon has to find the pipe, its direction is the best guess.
INLINE __u32 worker_of(const struct packet *packet, const struct choice *choice) {
    if (workers == 1 || choice->owner == ADMIN) return 0;
    __u32 is_odd = choice->verdict == ASK ? !packet->inbound : choice->verdict & 1;
    return (choice->owner + is_odd) % workers;
}

INLINE void *ring_of(__u32 worker) {
    // The look at `workers` lets the verifier skip the rings that are not used, and keeps the compiler from a table.
#define PICK(number)                                                                                                   \
    if (number && workers > number && worker == number) return &ring##number;
    RINGS(PICK)
    return &ring0;
}

INLINE struct record *reserve(void *ring, __u32 wanted) {
#define RESERVE(class)                                                                                                 \
    if (wanted == class) return bpf_ringbuf_reserve(ring, sizeof(struct record) + class, 0);
    SIZE_CLASSES(RESERVE)
    return NULL;
}

INLINE void copy(struct __sk_buff *skb, struct record *record, __u64 class) {
    // One comparison, which the compiler may not rewrite, shows every verifier that the length is from 1 to `class`.
    __u64 last = skb->len - 1;
    OPAQUE(last);
    if (last < class) bpf_skb_load_bytes(skb, 0, record + 1, last + 1);
}

INLINE void describe(struct __sk_buff *skb, const struct packet *packet, struct record *record) {
    record->origin = (struct origin){skb->ifindex, skb->mark, skb->priority, skb->vlan_proto, skb->vlan_tci, 0};
    record->origin.flags = packet->inbound * INBOUND | packet->flow.ipv6 * IPV6 | packet->has_ports * HAS_PORTS |
                           is_fragment(packet) * FRAGMENT | skb->vlan_present * HAS_VLAN | packet->of_guest * OF_GUEST |
                           packet->transit * TRANSIT | packet->is_not_ip * NOT_IP | packet->flags;
    record->came_by = skb->ingress_ifindex;
    record->uid_plus_one = packet->uid_plus_one, record->gid_plus_one = packet->gid_plus_one;
    record->length = skb->len, record->gso_size = skb->gso_size;
    record->local_port = packet->flow.local_port, record->remote_port = packet->flow.remote_port;
    record->network = packet->network, record->transport = packet->transport, record->protocol = packet->flow.protocol;
}

INLINE void describe_choice(const struct packet *packet, const struct choice *choice, struct record *record) {
    record->sliver = choice->sliver;
    record->run = choice->run;
    record->charged_to = choice->owner;
    record->peer_run = choice->peer_run;
    record->quoted_protocol = choice->quoted_protocol;
    record->wire_pipe = choice->exit ? choice->verdict : 0;
    record->origin.flags |= choice->flags;
    if (packet->inbound ? choice->sliver != ADMIN : choice->flags & BOTH_ENDS) record->origin.flags |= SLIVER_DONE;
    if (choice->exit) record->origin.ifindex = choice->exit;
    if (choice->flags & QUOTES) {
        record->local_port = choice->quoted_local_port;
        record->remote_port = choice->quoted_remote_port;
    }
}

INLINE bool claim_wake_up(struct reader *daemon, __u64 latest) {
    if (ONCE(daemon->awake_by) <= latest) return false;
    ONCE(daemon->awake_by) = 0;
    return true;
}

// Waking the daemon costs the sender more than the copy does, so this does so only if it would sleep past `latest`.
INLINE void submit(void *ring, struct record *record, struct reader *daemon, __u64 latest) {
    if (claim_wake_up(daemon, latest)) return bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    // Submitting is a full barrier, so a daemon that is just going to sleep either sees the record or is seen here.
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    void *empty = claim_wake_up(daemon, latest) ? bpf_ringbuf_reserve(ring, sizeof(__u64), 0) : NULL;
    if (empty) bpf_ringbuf_discard(empty, BPF_RB_FORCE_WAKEUP);
}

// Hands the current packet to the daemon, as the current choice says.
GLOBAL int take(struct __sk_buff *skb, __u32 needs_trial) {
    const struct packet *packet = current_packet();
    const struct choice *choice = current_choice();
    const struct buffer *buffer = current_buffer();
    if (!packet || !choice || !buffer) return LEFT;
    __u32 worker = worker_of(packet, choice);
    struct reader *daemon = entry(&readers, worker);
    struct owner *owner = entry(&owners, choice->owner);
    if (!daemon || !owner) return LEFT;

    __u64 now = bpf_ktime_get_ns();
    __u32 obstacle = packet->obstacle ?: examine_buffer(skb, now);
    // The inner packet of this node's own tunnel has met the administrator's rules on the tunnel itself.
    if (buffer->is_own_tunnels && !packet->obstacle && choice->owner == ADMIN) return LEFT;
    if (obstacle) {
        count_miss(obstacle, segments_of(skb));
        return MISSED;
    }

    __u64 waiting_since = ONCE(daemon->waiting_since);
    void *ring = ring_of(worker);
    __u64 unread = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
    if (!waiting_since || !unread) {
        ONCE(daemon->waiting_since) = now;
    } else if (now > waiting_since + STALL) {
        count_miss(STALLED, segments_of(skb));
        return MISSED;
    }

    // An owner may hold no more of the ring than is still free, so there is always room for the next one.
    __u32 class = size_class(skb->len);
    __u64 drained = ONCE(owner->drained), held = ONCE(owner->taken) - drained;
    bool fits = held + class + unread <= RING_BYTES && !(ONCE(owner->crowded_workers) && held > CROWDED_SHARE);
    struct record *record = fits ? reserve(ring, class) : NULL;
    if (!record) {
        // It must not be dropped unless it is sure to be meant for a pipe.
        bool is_unsure = choice->verdict == ASK || needs_trial;
        count_miss(is_unsure ? STALLED : RING_FULL, segments_of(skb));
        return is_unsure ? LEFT : TAKEN;
    }
    copy(skb, record, class);
    describe(skb, packet, record);
    describe_choice(packet, choice, record);
    record->origin.flags |= buffer->flags;
    record->hold_us = buffer->hold_us;
    record->at = now;
    __u32 trial = needs_trial ? begin_trial(skb, now) : 0;
    record->trial = trial;

    atomic_add(&owner->taken, class);
    submit(ring, record, daemon, now + choice->slack_us * MICROSECOND);
    return trial ? TRIED : buffer->needs_sink ? SUNK : TAKEN;
}
