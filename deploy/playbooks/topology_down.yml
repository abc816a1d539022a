---
# It needs no root:
#   ansible-playbook -i hosts.yml netconfig.emulator.topology_down -e topology_name=ring
- name: Take a topology down on all its machines, and collect their reports
  hosts: "{{ topology_hosts | default('all') }}"
  gather_facts: false
  vars:
    _name: "{{ topology_name | default(topology_map | basename | split('.') | first) }}"
    _file: "{{ [lookup('ansible.builtin.env', 'PWD'), topology_reports | default(_name ~ '-reports.json') | expanduser] | path_join }}"
    _reports: "{{ ansible_play_hosts_all | map('extract', hostvars) | map(attribute='__last.topology', default={}) | list }}"
  tasks:
    # Before any goes down, since the rest would then report it as lost.
    - name: Collect each machine's report
      netconfig.emulator.netconfig_topology:
        name: "{{ _name }}"
        state: absent
      check_mode: true
      diff: false
      changed_when: false
      register: __last

    - name: Take each machine's part down
      netconfig.emulator.netconfig_topology:
        name: "{{ _name }}"
        state: absent

    - name: Write the reports  # noqa: run-once[task]
      ansible.builtin.copy:
        content: "{{ dict(ansible_play_hosts_all | zip(_reports)) | to_nice_json }}\n"
        dest: "{{ _file }}"
        mode: "0644"
        # A second run must not replace them with those from after the others had gone.
        force: "{{ _reports | select | rejectattr('end', 'eq', 'down') | list | length > 0 }}"
      diff: false
      delegate_to: localhost
      run_once: true
      when: _reports | select | list | length > 0
