"""Starts the installed backend again and again, without Python's start-up each time: `python backend_forker.py FLAGS`

It starts one, and the next whenever that has ended. Each prints its pid, and then what netconfigd prints.
"""

import os
import sys

from netconfigd.main import main

if __name__ == "__main__":
    while os.fork():
        _, status = os.wait()
        if not os.WIFSIGNALED(status):
            sys.exit(os.WEXITSTATUS(status))
    os.write(1, b"%d\n" % os.getpid())
    sys.exit(main())
