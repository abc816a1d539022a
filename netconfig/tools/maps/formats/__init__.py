"""One reader for each format of maps."""
