"""Runs a topology, as the user. Its map is read by `netconfig.tools.maps`.

- `plan` turns a map into what the backend takes.
- `keeper` is the process that makes and holds the nodes' `namespaces`, and `enter` runs a command in one.
- `changes`, `timeline` and `cross_traffic` alter a topology that is up.
"""
