---
# Spreads a sweep over the nodes, and merges the parts here. It needs no root, and netconfig on this machine too:
#   ansible-playbook -i hosts.yml netconfig.emulator.sweep -e sweep_file=study/sweep.toml -e sweep_results=results
- name: Run a shard of a sweep on each node, and merge the parts
  hosts: "{{ sweep_hosts | default('all') }}"
  gather_facts: false
  vars:
    _file: "{{ [lookup('ansible.builtin.env', 'PWD'), sweep_file | expanduser] | path_join }}"
    _results: "{{ [lookup('ansible.builtin.env', 'PWD'), sweep_results | default('results') | expanduser] | path_join }}"
    # It stays on the node, so that a second play goes on where the first has stopped.
    _work: ".cache/netconfig-sweeps/{{ (_results | hash('sha256'))[:12] }}-{{ inventory_hostname }}"
    _shard: "{{ ansible_play_hosts_all.index(inventory_hostname) + 1 }}/{{ ansible_play_hosts_all | length }}"
    _parts: "{{ _results }}/parts"
  tasks:
    - name: Copy the sweep's file, and the files that it needs from beside it
      ansible.builtin.copy:
        src: "{{ [_file | dirname, item] | path_join }}"
        dest: "{{ _work }}/study/{{ item | dirname }}/"
        mode: preserve
      loop: "{{ [_file | basename] + sweep_files | default([]) }}"

    - name: Run the node's shard
      ansible.builtin.command:
        argv: [netconfig, sweep, "study/{{ _file | basename }}", -o, results, --shard, "{{ _shard }}", --jobs, "{{ sweep_jobs | default(1) }}"]
        chdir: "{{ _work }}"
      register: __shard
      changed_when: "'] ' in __shard.stderr"
      # Trials that failed or stayed degraded are told of once the parts are merged.
      failed_when: "'summary.csv' not in __shard.stdout"

    - name: Pack its trials  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [tar, --create, --gzip, --file, part.tar.gz, --directory, results, trials]
        chdir: "{{ _work }}"
      changed_when: false

    - name: Fetch them
      ansible.builtin.fetch:
        src: "{{ _work }}/part.tar.gz"
        dest: "{{ _parts }}/{{ inventory_hostname }}/"
        flat: true

    - name: Unpack them
      ansible.builtin.unarchive:
        src: "{{ _parts }}/{{ inventory_hostname }}/part.tar.gz"
        dest: "{{ _parts }}/{{ inventory_hostname }}"
        remote_src: true
      delegate_to: localhost
      when: not ansible_check_mode

    - name: Merge the parts  # noqa: run-once[task]
      ansible.builtin.command:
        argv: "{{ [sweep_netconfig | default('netconfig'), 'sweep', _file, '-o', _results] + ansible_play_hosts }}"
        chdir: "{{ _parts }}"
      register: __merged
      changed_when: true
      delegate_to: localhost
      run_once: true

    - name: Show the summary  # noqa: run-once[task]
      ansible.builtin.debug:
        var: __merged.stdout_lines
      run_once: true
