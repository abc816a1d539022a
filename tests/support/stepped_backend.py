"""The installed backend, on a clock that is off by the seconds in a file: `python stepped_backend.py FILE FLAGS`"""

import sys
from pathlib import Path

from netconfigd.linux.clock import wall_ms
from netconfigd.main import main

if __name__ == "__main__":
    error = Path(sys.argv[1])
    sys.exit(main(sys.argv[2:], lambda: wall_ms() + 1000 * int(error.read_text())))
