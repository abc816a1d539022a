"""The shipped link profiles: one TOML file each, read with importlib.resources."""
