---
- name: Check the node, unless the playbook has
  ansible.builtin.include_tasks: preflight.yml
  when: __netconfig_preflight is not defined

- name: Require a token for the fleet page and the target file
  ansible.builtin.assert:
    that: _netconfig_monitor_token is match('[A-Za-z0-9_-]{32,199}$')
    fail_msg: Set netconfig_monitor_token to 32 or more letters and digits, such as the output of 'openssl rand -hex 32'.
    quiet: true
  when: (netconfig_monitor_token ~ netconfig_prometheus_targets) | length > 0 or netconfig_fleet_hosts | length > 0

- name: Require a host and a port for the dashboard
  ansible.builtin.fail:
    msg: netconfig_dashboard_listen must be HOST:PORT, such as 127.0.0.1:8470.
  when: netconfig_dashboard_listen | string is not match('[][A-Za-z0-9.:-]+:[0-9]{1,5}$')

- name: Install the distribution's Python
  when: _netconfig_node.install | length > 0
  block:
    - name: Run the package manager
      ansible.builtin.raw: sh -c {{ _netconfig_node.install | quote }}
      changed_when: true

    - name: Say that a node without Python would be installed afresh
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} would get Python {{ _netconfig_node.python }}, and then all of netconfig."
      changed_when: true
      when: ansible_check_mode

- name: Copy the release
  ansible.builtin.copy:
    src: "{{ netconfig_bundle }}/release.tar.gz"
    dest: /opt/netconfig/incoming/
    mode: "0644"
    directory_mode: "0755"
  diff: false
  when:
    - _netconfig_release not in _netconfig_node.releases
    - not ansible_check_mode

- name: Switch the node over, prove it, and go back if that fails
  netconfig.emulator.netconfig_node:
    bundle: "{{ _netconfig_bundle }}"
    python: "{{ _netconfig_node.python }}"
    settings: >-
      {{ netconfig_policy | combine(_netconfig_peering) | netconfig.emulator.settings_files(
           netconfig_slivers, netconfig_profiles, netconfig_dashboard_url, _netconfig_monitor_token) }}
    dashboard: "{{ netconfig_dashboard }}"
    drop_ins:
      netconfig-web.socket: "{{ lookup('ansible.builtin.template', 'netconfig-web.socket.conf.j2') }}"
      netconfig-web.service: "{{ lookup('ansible.builtin.template', 'netconfig-web.service.conf.j2') }}"
    fleet: "{{ _netconfig_dashboards if _netconfig_has_fleet_page else omit }}"
    fleet_token: "{{ _netconfig_monitor_token if _netconfig_has_fleet_page else omit }}"
    topology_key: "{{ netconfig_topology_key if _netconfig_has_peers else omit }}"
    vsys_directory: "{{ netconfig_vsys_directory }}"
    vsys_slices: "{{ netconfig_vsys_slices }}"
    wait_for_runs: "{{ netconfig_wait_for_runs }}"
    interrupt_runs: "{{ netconfig_interrupt_runs }}"
  when: not (ansible_check_mode and _netconfig_node.install | length > 0)

- name: List the nodes for Prometheus  # noqa: run-once[task]
  ansible.builtin.copy:
    content: "{{ _netconfig_dashboards | netconfig.emulator.prometheus_targets }}"
    dest: "{{ _netconfig_targets_file }}"
    mode: "0644"
  delegate_to: "{{ netconfig_prometheus_host }}"
  become: "{{ netconfig_prometheus_host != 'localhost' }}"
  run_once: true
  when: netconfig_prometheus_targets | length > 0
