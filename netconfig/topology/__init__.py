"""Whole networks. All of this runs as the user.

- `map` is a network as data. `reading` and `generators` make one, `distill` simplifies it, `assign` spreads it over
  machines, and `writing` saves it.
- `pipes` works out each edge's link options, and `plan` turns the result into what the backend takes.
- `keeper` is the process that makes and holds the nodes' `namespaces`, and `enter` runs a command in one.
- `changes` and `timeline` alter a topology that is up. `api` is what the command and programs call.
"""
