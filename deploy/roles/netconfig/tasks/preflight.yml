---
- name: Look at the node
  ansible.builtin.script:
    cmd: >-
      preflight.sh {{ '--vxlan' if _netconfig_has_peers else '' }}
      {{ ([_netconfig_bundle.architecture, _netconfig_bundle.glibc] + _netconfig_bundle.pythons) | map('quote') | join(' ') }}
  register: __netconfig_preflight
  changed_when: false
  check_mode: false

- name: Require what netconfig needs
  ansible.builtin.assert:
    that: _netconfig_node.lacks | length == 0
    fail_msg: "{{ inventory_hostname }} lacks {{ _netconfig_node.lacks | join('; ') }}. Nothing was changed on it."
    quiet: true

- name: Load the release's classifier, in a network namespace of its own
  ansible.builtin.script:
    cmd: "{{ (netconfig_bundle ~ '/dummynetd') | quote }} --check"
  register: __netconfig_classifier
  changed_when: false
  failed_when: false
  check_mode: false

- name: Require a kernel that takes the classifier
  ansible.builtin.assert:
    that: __netconfig_classifier.rc == 0
    fail_msg: >-
      {{ inventory_hostname }} cannot run the engine. Nothing was changed on it.
      {{ __netconfig_classifier.stdout | trim }} {{ __netconfig_classifier.stderr | trim }}
    quiet: true

- name: Require addresses and a key for topologies across machines
  ansible.builtin.assert:
    that:
      # The filter itself says what is wrong with an address.
      - inventory_hostname in _netconfig_machines
      - netconfig_topology_key | string is match('[!-~]{32,}$')
    fail_msg: Set netconfig_topology_key to 32 or more characters without blanks, such as the output of 'openssl rand -hex 32'.
    quiet: true
  when: _netconfig_has_peers
