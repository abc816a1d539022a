---
_netconfig_bundle: "{{ lookup('ansible.builtin.file', netconfig_bundle ~ '/bundle.json') | from_json }}"
_netconfig_node: "{{ __netconfig_preflight.stdout_lines | select('match', '{') | last | from_json }}"
_netconfig_release: "{{ _netconfig_bundle.release }}-python{{ _netconfig_node.python }}"
_netconfig_has_fleet_page: "{{ netconfig_dashboard | bool and inventory_hostname in netconfig_fleet_hosts | netconfig.emulator.as_list }}"
_netconfig_dashboards: >-
  {{ netconfig_monitored_hosts | netconfig.emulator.dashboards(hostvars) }}
_netconfig_has_peers: "{{ inventory_hostname in netconfig_topology_hosts | netconfig.emulator.as_list }}"
_netconfig_machines: "{{ netconfig_topology_hosts | netconfig.emulator.machine_addresses(hostvars) }}"
_netconfig_peering: >-
  {{ {'fleet': {'name': inventory_hostname, 'port': netconfig_topology_port | int, 'machines': _netconfig_machines}}
     if _netconfig_has_peers else {} }}
# A secret that was piped into a vault ends in a newline.
_netconfig_monitor_token: "{{ netconfig_monitor_token | trim }}"
_netconfig_targets_file: >-
  {{ [lookup('ansible.builtin.env', 'PWD'), netconfig_prometheus_targets | expanduser] | path_join
     if netconfig_prometheus_host == 'localhost' else netconfig_prometheus_targets }}
