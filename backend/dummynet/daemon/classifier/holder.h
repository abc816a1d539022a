// Tells from a socket which sliver holds it, and in which of its runs.
#pragma once

#include "packet.h"

// No socket was found. One that was, and that is no sliver's, has the holder ADMIN.
#define NOBODY 0xffffffffU

INLINE __u32 sliver_of(__u32 holder) { return holder == NOBODY ? ADMIN : holder % OWNERS; }

INLINE __u32 run_of(__u32 holder) { return holder == NOBODY ? 0 : holder / OWNERS; }

// Before Linux 5.15, the first use of the net_cls or net_prio controller makes every later socket forget its cgroup.
INLINE struct cgroup *cgroup_of(struct sock *sock) {
    enum { IS_NOT_A_POINTER = 3 };
    if (FIELD(sock->sk_cgrp_data.cgroup, FIELD_EXISTS)) return READ(sock->sk_cgrp_data.cgroup);
    if (!FIELD(sock->sk_cgrp_data.val, FIELD_EXISTS)) return NULL;
    __u64 value = READ(sock->sk_cgrp_data.val);
    return value & IS_NOT_A_POINTER ? NULL : (struct cgroup *)value;
}

// The nearest ancestor that is listed decides.
INLINE __u32 holder_of_cgroup_tree(struct sock *sock) {
    enum { MOST_LEVELS = 32 };
    struct kinds *in_use = entry(&kinds, 0);
    if (!in_use || !in_use->cgroups) return NOBODY;
    struct cgroup *group = cgroup_of(sock);
    for (int level = 0; level < MOST_LEVELS && group; level++) {
        struct kernfs_node *node = READ(group->kn);
        __u64 id = READ(node->id);
        __u32 *holder = bpf_map_lookup_elem(&holder_of_cgroup, &id);
        if (holder) return *holder;
        char *parent = (char *)READ(group->self.parent);
        group = parent ? (void *)(parent - FIELD(group->self, FIELD_OFFSET)) : NULL;
    }
    return NOBODY;
}

// A socket that has been closed, or not yet accepted, has no file and so no gid.
INLINE void note_credentials(struct sock *sock) {
    struct kinds *in_use = entry(&kinds, 0);
    struct packet *packet = in_use && in_use->credentials ? current_packet() : NULL;
    if (!packet) return;
    struct socket *socket = READ(sock->sk_socket);
    struct file *file = READ(socket->file);
    struct cred *cred = READ(file->f_cred);
    packet->uid_plus_one = READ(sock->sk_uid.val) + 1;
    if (socket && file && cred) packet->gid_plus_one = READ(cred->fsgid.val) + 1;
}

// The engine's network namespace, once a socket has led to it. Each read of the kernel's memory that this saves is
// dear.
struct home {
    __u64 address;
};
PER_CPU(home)

// A container's socket can reach this node's devices, and its uid means nothing here.
INLINE bool is_at_home(struct sock *sock) {
    struct home *home = current_home();
    struct net *net = READ(sock->__sk_common.skc_net.net);
    if (!home || !net) return false;
    if (home->address != (__u64)net && READ(net->ns.inum) == home_namespace) home->address = (__u64)net;
    return home->address == (__u64)net;
}

// A socket that was looked up in this namespace is known to be at home.
enum whence { FROM_ANYWHERE, LOOKED_UP };

GLOBAL __u32 holder_of(__u64 socket, __u32 whence) {
    struct sock *sock = (void *)socket;
    if (whence != LOOKED_UP && !is_at_home(sock)) return NOBODY;
    note_credentials(sock);
    __u32 holder = holder_of_cgroup_tree(sock);
    if (holder != NOBODY) return holder;
    __u32 uid = READ(sock->sk_uid.val), *sliver = bpf_map_lookup_elem(&sliver_of_uid, &uid);
    return sliver ? *sliver : ADMIN;
}
