"""Slivers' topologies.

- `service` answers requests, and `emulation` keeps the engine in step. Both run on the event loop.
- `records` reads and writes the database, on the worker.
- `documents` checks what a request brings, `report` is what a user is told, and `tunnel` reaches other machines.
"""
