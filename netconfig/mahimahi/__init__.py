"""Mahimahi's shells, each of which is a run. `shells` reads their arguments, and `link_log` writes mm-link's logs."""
