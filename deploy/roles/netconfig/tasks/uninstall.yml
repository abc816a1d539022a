---
- name: Stop and remove netconfig
  netconfig.emulator.netconfig_node:
    state: "{{ 'purged' if netconfig_purge | bool else 'absent' }}"
