"""Draws traces, fits and captures."""
