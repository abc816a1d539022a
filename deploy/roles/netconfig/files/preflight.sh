#!/bin/sh
# Usage: preflight.sh [--vxlan] ARCHITECTURE GLIBC PYTHON...
# Prints, as JSON, what the node lacks and which Python to use. It changes nothing, and needs no Python itself.
# Whether the kernel takes the classifier is not guessed here: the next task loads it.

needs_vxlan=
if [ "$1" = --vxlan ]; then
    needs_vxlan=yes
    shift
fi
architecture=$1
glibc=$2
shift 2
lacks=
PATH=$PATH:/usr/sbin:/sbin

lack() { lacks="$lacks${lacks:+, }\"$1\""; }
has() { command -v "$1" >/dev/null 2>&1; }

[ "$(uname -m)" = "$architecture" ] || lack "the architecture $architecture, for which the wheel was built (it is $(uname -m))"
own_glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d' ' -f2)
[ "$(printf '%s\n' "$glibc" "${own_glibc:-0}" | sort -V | head -n 1)" = "$glibc" ] || lack "glibc $glibc or later"
systemd=$(systemctl --version 2>/dev/null | sed -n '1s/^systemd \([0-9]*\).*/\1/p')
{ [ -d /run/systemd/system ] && [ "${systemd:-0}" -ge 247 ]; } || lack "a running systemd, 247 or later"
[ -c /dev/net/tun ] || lack "/dev/net/tun (try 'modprobe tun')"

options=$(gzip -dc /proc/config.gz 2>/dev/null || cat "/boot/config-$(uname -r)" 2>/dev/null)
has_option() { echo "$options" | grep -q "^CONFIG_$1=[ym]"; }
if [ -n "$needs_vxlan" ] && [ -n "$options" ] && ! has_option VXLAN; then
    lack "VXLAN in the kernel (CONFIG_VXLAN), which netconfig_topology_hosts need"
elif [ -n "$needs_vxlan" ] && [ ! -d /sys/module/vxlan ] && has modinfo && ! modinfo vxlan >/dev/null 2>&1; then
    lack "the kernel module vxlan, which netconfig_topology_hosts need (try 'modprobe vxlan')"
fi

# The distribution's default comes first. RHEL 9's is too old, but it packages newer ones.
default=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
newest_first=$(printf '%s\n' "$@" | sort -rV)
is_wanted() { echo "$newest_first" | grep -qxF "$1"; }
python=
install=
for version in $default $newest_first; do
    if [ -z "$python" ] && is_wanted "$version" && [ -x "/usr/bin/python$version" ]; then python=$version; fi
done
if [ -z "$python" ] && has dnf; then
    for version in $newest_first; do
        if [ -z "$python" ] && dnf --quiet list "python$version" >/dev/null 2>&1; then
            python=$version
            install="dnf --assumeyes install python$version"
        fi
    done
elif [ -z "$python$default" ] && has apt-get; then
    # A bare node has no package lists to ask.
    # shellcheck disable=SC1091 # the node's file
    case $(. /etc/os-release && echo "$ID-$VERSION_ID") in
    debian-12) python=3.11 ;;
    debian-13) python=3.13 ;;
    ubuntu-22.04) python=3.10 ;;
    ubuntu-24.04) python=3.12 ;;
    esac
    install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3"
fi
is_wanted "${python:-none}" || lack "one of the Pythons $* (it has ${default:-none})"

releases=
for marker in /opt/netconfig/releases/*/complete; do
    [ ! -e "$marker" ] || releases="$releases${releases:+, }\"$(basename "$(dirname "$marker")")\""
done
if [ -z "$releases" ]; then
    [ "$(df -Pk /opt | awk 'NR == 2 { print $4 }')" -ge 204800 ] || lack "200 MiB of free space in /opt"
fi
echo "{\"lacks\": [$lacks], \"python\": \"$python\", \"install\": \"$install\", \"releases\": [$releases]}"
