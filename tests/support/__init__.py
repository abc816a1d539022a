"""The harness of the live tests, the demo and the benchmarks.

A `Lab` makes `Host`s, which are throw-away namespaces, and joins them with veth pairs. A `Node` is a host that can run
the installed service. A `User` is a uid on a host, which runs programs and owns sockets. `traffic` measures paths.
"""
