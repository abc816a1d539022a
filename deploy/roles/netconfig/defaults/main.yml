---
netconfig_bundle: "{{ role_path }}/files/bundle"
netconfig_policy: {}
netconfig_slivers: []
netconfig_profiles: {}
netconfig_wait_for_runs: 600
netconfig_interrupt_runs: false
netconfig_vsys_directory: ""
netconfig_vsys_slices: []
netconfig_dashboard: true
netconfig_dashboard_listen: 127.0.0.1:8470
netconfig_dashboard_url: ""
netconfig_dashboard_trusted_proxy: ""
netconfig_monitor_token: ""
netconfig_monitored_hosts: "{{ groups.all }}"
netconfig_fleet_hosts: []
netconfig_prometheus_targets: ""
netconfig_prometheus_host: localhost
netconfig_topology_hosts: []
netconfig_topology_address: ""
netconfig_topology_port: 8471
netconfig_topology_key: ""
netconfig_purge: false
