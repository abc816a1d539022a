"""`python -m netconfig` is the `netconfig` command."""

import sys

from netconfig.cli import main

sys.exit(main())
