"""The backend's side of the engine: its client, its supervision, and the verdicts drawn from its counters."""
