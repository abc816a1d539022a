"""The commands of `netconfig`, a family to a module. Each is imported only when it is used."""
