"""The ways in: sockets and vsys, and the decoding and dispatch of requests."""
