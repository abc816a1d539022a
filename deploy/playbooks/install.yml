---
- name: Check every node before any is changed
  hosts: "{{ netconfig_hosts | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Run the preflight
      ansible.builtin.import_role:
        name: netconfig.emulator.netconfig
        tasks_from: preflight

    # One that is unreachable or unfit must not count as a failed batch.
    - name: Note the nodes that passed
      ansible.builtin.group_by:
        key: netconfig_ready
      changed_when: false

- name: Roll out in batches, and stop at the first node that fails
  # The group alone lists the nodes in the order in which they happened to answer.
  hosts: ["{{ netconfig_hosts | default('all') }}", "&netconfig_ready"]
  become: true
  gather_facts: false
  serial: "{{ netconfig_batches | default([1, '25%', '100%']) }}"
  max_fail_percentage: 0
  roles:
    - netconfig.emulator.netconfig
