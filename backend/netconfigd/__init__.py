"""The root backend: turns slivers' requests into database rows and ipfw commands.

From the outside in:

- `main` and `core` put the parts together;
- `server` takes a request from a socket or from vsys, decodes it and dispatches it;
- `access` decides whose it is, and whether it is allowed;
- `services` carry it out, in the turns that `worker` hands out;
- `store` keeps the truth, and `engine` keeps the engine equal to it;
- `linux` asks the kernel.
"""

__version__ = "0.1.0"
