---
# An example to copy. It needs no root:
#   ansible-playbook -i hosts.yml netconfig.emulator.experiment -e experiment_server=192.0.2.1
- name: Run a workload over 3G, ADSL and 802.11, and collect one table
  hosts: mobile:home:wireless
  gather_facts: false
  vars:
    _profiles: {mobile: 3g, home: adsl, wireless: 802.11g-54}
    _profile: "{{ _profiles[group_names | select('in', _profiles) | first] }}"
    _selector: any@{{ experiment_server }}
    _workload: "{{ experiment_workload | default(['ping', '-q', '-c', '10', '-i', '0.2', experiment_server]) }}"
    _results: "{{ [lookup('ansible.builtin.env', 'PWD'), experiment_results | default('results.csv') | expanduser] | path_join }}"
  tasks:
    - name: Run the experiment, and clean up whatever happens
      block:
        - name: Give the node its link
          netconfig.emulator.netconfig_link:
            type: client
            selector: "{{ _selector }}"
            link: profile {{ _profile }}
            # A node that drops out of reach cleans up by itself.
            lifetime: "{{ experiment_lifetime | default('1h') }}"
            reset: true
          register: __link

        - name: Run the workload
          ansible.builtin.command:
            argv: "{{ _workload }}"
          register: __workload
          changed_when: true
          failed_when: false

        - name: Collect the link's fidelity report
          netconfig.emulator.netconfig_link_info:
            type: client
            selector: "{{ __link.link.selector }}"
          register: __info
          when: not ansible_check_mode

        - name: Make the node's row
          ansible.builtin.set_fact:
            experiment_row:
              profile: "{{ _profile }}"
              exit_status: "{{ __workload.rc }}"
              result: "{{ __workload.stdout_lines | default([]) | last | default('') }}"
              matched: "{{ __info.links[0].matched }}"
              fidelity: "{{ __info.links[0].fidelity }}"
              reasons: "{{ __info.links[0].fidelity_reasons | join('; ') }}"
              ended: "{{ __info.links[0].report.end or '' }}"
              options: "{{ __info.links[0].report.changes[-1].settings }}"
          when: not ansible_check_mode
      always:
        - name: Remove the link
          netconfig.emulator.netconfig_link:
            type: client
            selector: "{{ __link.link.selector | default(_selector) }}"
            state: absent

    - name: Write the table  # noqa: run-once[task]
      ansible.builtin.copy:
        content: "{{ ansible_play_hosts_all | netconfig.emulator.results_csv(hostvars, 'experiment_row') }}"
        dest: "{{ _results }}"
        mode: "0644"
      delegate_to: localhost
      run_once: true

    - name: Fail where the workload did
      ansible.builtin.assert:
        that: __workload.rc | default(0) == 0
        fail_msg: "The workload ended with status {{ __workload.rc | default(0) }}: {{ __workload.stderr | default('') }}"
        quiet: true

    - name: Fail where the workload outlasted its link
      ansible.builtin.assert:
        that: not __info.ended | default(false)
        fail_msg: The link ended before the workload did, so part of that ran unshaped. Raise experiment_lifetime.
        quiet: true
