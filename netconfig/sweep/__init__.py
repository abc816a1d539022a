"""Sweeps: every combination of some settings, repeated, each as a run of its own.

`design` reads the file and lists the trials. `runner` starts each in a process, in which `trial` runs it and `measures`
reads its figures. `directory` keeps the outcomes, and `summary` makes the tables of them.
"""
