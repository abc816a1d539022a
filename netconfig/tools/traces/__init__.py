"""Reads recorded traces in their many formats, as the user, and makes of them the few that the engine plays."""
