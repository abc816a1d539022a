"""The Python API, and the transports by which it reaches the backend."""
