"""Reads files as people save them, and turns other emulators' settings into link options.

`text` reads a file, `profile` tells a profile's format, and `netem` and `atc` translate theirs.
"""
