"""The backends that `netconfig-vsys install` gives to a vsys daemon. This makes them part of the wheel."""
