"""Slivers' topologies.

- `service` answers requests and keeps the engine in step. It runs on the event loop, and `records` on the worker.
- `engine` talks to the engine's socket for topologies, and `tunnel` sets up the way to other machines.
- `store` has the queries, `documents` checks what a request brings, and `report` is what a user is told.
"""
