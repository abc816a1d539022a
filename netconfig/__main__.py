"""`python -m netconfig` is the `netconfig` command."""

import sys

from netconfig.cli.main import main

sys.exit(main())
