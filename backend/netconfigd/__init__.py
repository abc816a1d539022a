"""The root backend: turns slivers' requests into database rows and ipfw commands.

From the outside in:

- `main`, `server` and `supervisor` own the process, the channel and the timers;
- `handler` decodes a request and `identity` says whose it is;
- `service` and `profile_service` carry it out, on `store` (the truth) and `emulation` (the engine's copy of it);
- `selector`, `lifetime`, `rules`, `limits` and `report` are the core, with no clock and no I/O.

A link's words are worked out by `netconfig.resolve`, which `netconfig simulate` uses too.
"""

__version__ = "0.1.0"
