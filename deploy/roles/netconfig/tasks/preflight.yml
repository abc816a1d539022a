---
- name: Look at the node
  ansible.builtin.script:
    cmd: preflight.sh {{ ([_netconfig_bundle.architecture, _netconfig_bundle.glibc] + _netconfig_bundle.pythons) | map('quote') | join(' ') }}
  register: __netconfig_preflight
  changed_when: false
  check_mode: false

- name: Require what netconfig needs
  ansible.builtin.assert:
    that: _netconfig_node.lacks | length == 0
    fail_msg: "{{ inventory_hostname }} lacks {{ _netconfig_node.lacks | join('; ') }}. Nothing was changed on it."
    quiet: true
