"""Reads, generates, transforms and writes the maps of topologies."""
