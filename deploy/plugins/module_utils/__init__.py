"""The installer of netconfig's service, and what the collection's other modules share with it.

The Ansible role, the packages and `make install` all install through `installer`, so a node has one layout whichever
of them it came from. It runs on the node's own Python, and needs only the standard library.
"""
