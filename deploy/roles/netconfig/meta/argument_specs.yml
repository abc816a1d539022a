---
argument_specs:
  main:
    short_description: Install or upgrade netconfig, and prove that it shapes traffic
    options:
      netconfig_bundle: &bundle
        type: str
        description: The directory on the controller that C(make bundle) wrote. By default it is inside the role.
      netconfig_policy:
        type: dict
        default: {}
        description: The policy file's settings. Its slivers come from O(netconfig_slivers).
        options:
          min_uid: {type: int, description: Lower uids are system accounts.}
          allowed_system_users: {type: list, elements: raw, description: Names and uids that are let in all the same.}
          default_lifetime: {type: str, description: A link's lifetime without -t.}
          reserved_ports: {type: list, elements: raw, description: Ports whose inbound packets no link takes.}
          hook: {type: list, elements: str, description: A program to run after each event.}
          hook_timeout: {type: str, description: When the hook is killed.}
          monitor_tokens: {type: list, elements: str, description: The hashes of tokens besides O(netconfig_monitor_token).}
          vsys: {type: dict, description: "The paths C(conf) and C(acl), in place of the files made from O(netconfig_slivers)."}
          node: {type: dict, description: The caps C(memory) and C(disk).}
          limits: {type: dict, description: Each sliver's limits.}
          groups: {type: dict, description: Limits by group. A later one overrides an earlier one.}
      netconfig_slivers:
        type: list
        elements: dict
        default: []
        description: Slivers to define, or to give limits or a channel of their own.
        options:
          name: {type: str, required: true, description: "A user's name, a uid, or a new name."}
          uid: {type: int, description: The uid that it stands for.}
          cgroup: {type: str, description: The cgroup that it stands for.}
          interface: {type: str, description: The interface that it stands for.}
          directory: {type: str, description: A directory in which netconfigd serves it.}
          limits: {type: dict, description: Its own limits.}
      netconfig_profiles:
        type: dict
        default: {}
        description: The site's profiles by name, each with a profile file's keys. A name with a suffix takes a file's text.
      netconfig_wait_for_runs:
        type: int
        default: 600
        description: The seconds for which a restart of the engine waits until no run or topology is under way.
      netconfig_interrupt_runs:
        type: bool
        default: false
        description: After that wait, restart the engine all the same. Otherwise the node fails, unchanged.
      netconfig_vsys_directory:
        type: str
        default: ""
        description: The backend directory of a vsys daemon, such as C(/vsys).
      netconfig_vsys_slices:
        type: list
        elements: str
        default: []
        description: The slices that get our backends there.
      netconfig_dashboard:
        type: bool
        default: true
        description: Whether the dashboard runs.
      netconfig_dashboard_listen:
        type: str
        default: 127.0.0.1:8470
        description: Where it listens.
      netconfig_dashboard_url:
        type: str
        default: ""
        description: Where others reach it. Set it in the inventory, since other nodes read it too.
      netconfig_dashboard_trusted_proxy:
        type: str
        default: ""
        description: The address of a TLS proxy in front of it.
      netconfig_monitor_token:
        type: str
        default: ""
        description: A secret of 32 to 199 letters and digits, which reads every node's API and metrics. Keep it in a vault.
      netconfig_monitored_hosts:
        type: list
        elements: str
        description: The nodes of the fleet page and the target file, by default all. Each needs a dashboard URL.
      netconfig_fleet_hosts:
        type: list
        elements: str
        default: []
        description: The nodes whose dashboard has the fleet page.
      netconfig_prometheus_targets:
        type: str
        default: ""
        description: A file to write for Prometheus's C(file_sd_configs).
      netconfig_prometheus_host:
        type: str
        default: localhost
        description: The host on which that file is written.
      netconfig_topology_hosts: &topology_hosts
        type: list
        elements: str
        default: []
        description: The nodes across which a topology may run. Each accepts these, and no others.
      netconfig_topology_address: &topology_address
        type: str
        default: ""
        description: The IP address at which they reach this one, by default C(ansible_host). Set it in the inventory.
      netconfig_topology_port:
        type: int
        default: 8471
        description: The UDP port of their VXLAN, the same on all.
      netconfig_topology_key: &topology_key
        type: str
        default: ""
        no_log: true
        description: Their shared secret, of 32 or more characters without blanks. Keep it in a vault.
  preflight:
    short_description: Check that a node can run netconfig, and change nothing
    options:
      netconfig_bundle: *bundle
      netconfig_topology_hosts: *topology_hosts
      netconfig_topology_address: *topology_address
      netconfig_topology_key: *topology_key
  uninstall:
    short_description: Take netconfig off a node
    options:
      netconfig_purge:
        type: bool
        default: false
        description: Delete the database and its backups too.
