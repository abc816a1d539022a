"""The dashboard, its HTTP API and its metrics. It has no authority but the token of whoever is asking."""
