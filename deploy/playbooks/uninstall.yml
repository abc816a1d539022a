---
- name: Take netconfig off the nodes
  hosts: "{{ netconfig_hosts | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Uninstall
      ansible.builtin.import_role:
        name: netconfig.emulator.netconfig
        tasks_from: uninstall
