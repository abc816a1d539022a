"""Runs one of the Python targets under atheris: `python -m tests.fuzz.python_target TARGET [libFuzzer's arguments]`"""

import sys

import atheris

if __name__ == "__main__":
    with atheris.instrument_imports(include=["netconfig", "netconfigd", "tomllib", "tomli"]):
        from tests.fuzz.targets import TARGETS

    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
