"""How much longer than usual a test waits for something to happen. What it measures is never scaled."""

import os

SLOWNESS_VARIABLE = "NETCONFIG_TEST_SLOWNESS"
SLOWNESS = float(os.environ.get(SLOWNESS_VARIABLE, "1"))
