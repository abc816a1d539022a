"""What the backend asks of the kernel: cgroups, netlink, clocks and peers' credentials."""
