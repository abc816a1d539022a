---
# It needs no root:
#   ansible-playbook -i hosts.yml netconfig.emulator.topology_up -e topology_map=ring.toml
- name: Bring a map up on all its machines, or on none
  hosts: "{{ topology_hosts | default('all') }}"
  gather_facts: false
  vars:
    _name: "{{ topology_name | default(topology_map | basename | split('.') | first) }}"
    _replace: "{{ topology_replace | default(false) | bool }}"
    _is_used: "{{ inventory_hostname in __map.machines }}"
    _ups: "{{ __map.machines | map('extract', hostvars, '__up') | list }}"
    _waits: "{{ __map.machines | map('extract', hostvars, '__wait') | list }}"
    _is_up: "{{ _ups | rejectattr('topology', 'defined') | list | length == 0 }}"
    _is_one_map: "{{ _ups | selectattr('topology', 'defined') | map(attribute='topology.plan_sha256') | unique | list | length < 2 }}"
  tasks:
    - name: Convert the map, and assign its nodes to machines  # noqa: run-once[task]
      netconfig.emulator.netconfig_map:
        src: "{{ [lookup('ansible.builtin.env', 'PWD'), topology_map | expanduser] | path_join }}"
        machines: "{{ ansible_play_hosts_all }}"
        options: "{{ topology_options | default(omit) }}"
        files: "{{ topology_files | default(omit) }}"
        program: "{{ topology_program | default(omit) }}"
      delegate_to: localhost
      run_once: true
      register: __map

    - name: Require every machine that the map names  # noqa: run-once[task]
      ansible.builtin.assert:
        that: __map.machines is subset(ansible_play_hosts)
        fail_msg: The map also needs {{ __map.machines | difference(ansible_play_hosts) | join(', ') }}. Nothing was brought up.
        success_msg: "{{ __map.notes }}"
      run_once: true

    # None waits yet, since the others may be waiting for a fork.
    - name: Bring each machine's part up
      netconfig.emulator.netconfig_topology:
        name: "{{ _name }}"
        content: "{{ __map.content }}"
        files: "{{ __map.files }}"
        seed: "{{ topology_seed | default(omit) }}"
        lifetime: "{{ topology_lifetime | default(omit) }}"
        replace: "{{ _replace }}"
        wait: 0
      register: __up
      ignore_errors: true
      ignore_unreachable: true
      when: _is_used

    - name: Wait until the machines hear each other
      netconfig.emulator.netconfig_topology:
        name: "{{ _name }}"
        wait: "{{ topology_wait | default(omit) }}"
      register: __wait
      ignore_errors: true
      ignore_unreachable: true
      when: _is_used and _is_up and _is_one_map and not ansible_check_mode

    - name: Go back if any machine failed
      when: >-
        _is_used and not (_is_up and _is_one_map and
          (ansible_check_mode or _waits | rejectattr('topology', 'defined') | list | length == 0))
      block:
        # What was up before this run may have an experiment on it.
        - name: Take down what this run brought up
          netconfig.emulator.netconfig_topology:
            name: "{{ _name }}"
            state: absent
          when: __up is changed or (_replace and __up is reachable and _ups | select('changed') | list | length > 0)

        - name: Say why
          ansible.builtin.fail:
            msg: >-
              {{ __up.msg | default(__wait.msg) | default('Another machine failed.' if _is_one_map else
                 'The machines read the map differently: give them one release, and the same stored profiles.') }}
