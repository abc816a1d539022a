---
galaxy_info:
  author: The netconfig project
  description: Install, upgrade or remove netconfig
  license: BSD-2-Clause
  min_ansible_version: "2.17"
dependencies: []
