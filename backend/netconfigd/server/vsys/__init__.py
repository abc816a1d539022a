"""The ways in on which a sliver is known by the directory that it used, whoever the caller is.

In netconfigd, `channels` serves a socket in each directory, and takes the connections that a vsys daemon's backends
hand over. Those backends are `main`, a process for each call. All of them end in the server of the node's socket.
"""
