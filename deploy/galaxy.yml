---
namespace: netconfig
name: emulator
version: 0.1.0
description: Roll netconfig out to a fleet, and run experiments across it
readme: README.md
authors:
  - The netconfig project
license:
  - BSD-2-Clause
tags:
  - linux
  - networking
repository: netconfig
build_ignore:
  - .ansible
  - .ansible-lint
  - apparmor
  - packages
  - systemd
  - vsys
