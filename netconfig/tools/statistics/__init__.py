"""Fits links to measurements, and generates traces."""
