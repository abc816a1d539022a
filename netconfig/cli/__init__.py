"""The `netconfig` command: its table of commands, their code, and the text that they print."""
