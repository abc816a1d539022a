#!/busybox sh
# shellcheck shell=dash
# A guest's first process. It puts the file systems together, runs the job as root, and powers off.
# /shares lists the host's directories that it reads, and /exchange-path names the one that it may write.
set -eu
/busybox mkdir -p /bin /lower /upper /root
/busybox --install -s /bin
exchange=$(cat /exchange-path)

for module in /modules/*; do insmod "$module"; done

share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,cache=loose,$3" "$1" "$2"
}

# What the guest writes stays in its memory, except in the exchange directory.
share root /lower ro
mount -t tmpfs -o mode=755 tmpfs /upper
mkdir /upper/files /upper/work
mount -t overlay -o lowerdir=/lower,upperdir=/upper/files,workdir=/upper/work overlay /root

mkdir -p /root/proc /root/sys /root/dev /root/run /root/tmp
mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t cgroup2 cgroup2 /root/sys/fs/cgroup
mount -t devtmpfs devtmpfs /root/dev
mkdir /root/dev/pts /root/dev/shm
mount -t devpts devpts /root/dev/pts
mount -t tmpfs tmpfs /root/dev/shm
mount -t tmpfs -o mode=755 tmpfs /root/run
mount -t tmpfs -o size=80% tmpfs /root/tmp
ln -s /proc/self/fd /root/dev/fd
ln -s /proc/self/fd/0 /root/dev/stdin
ln -s /proc/self/fd/1 /root/dev/stdout
ln -s /proc/self/fd/2 /root/dev/stderr

share modules /root/usr/lib/modules ro
while read -r tag path; do share "$tag" "/root$path" ro; done </shares
share exchange "/root$exchange" rw
hostname guest
cp /busybox /root/run/busybox

# switch_root, unlike chroot, leaves users able to make user namespaces.
exec switch_root /root /run/busybox sh -c \
    "/bin/sh $exchange/job; echo \$? >$exchange/status; sync; /run/busybox poweroff -f"
