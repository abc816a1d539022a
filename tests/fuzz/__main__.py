"""Runs each target for a while, and keeps what it learns for the next run."""

import argparse
import hashlib
import re
import subprocess
import sys
from pathlib import Path

from tests.fuzz.seeds import PYTHON_SEEDS, RUST_SEEDS

SEEDS = PYTHON_SEEDS | RUST_SEEDS
# A slower input would hold up other users' requests.
SLOW_SECONDS = 5
LONGEST_INPUT = 4096
# Values at the edges of what numbers and text can hold, which mutation alone is slow to find.
EDGES = ("0", "-1", "1e308", "1e-308", "1e999999999", "nan", "inf", "65536", "4294967296", "18446744073709551615")
ODDITIES = ("null", "true", "[]", "{}", '""', "\\ud800", "\\u0000", "\\u001b", "\u0663", "\u00b2", "\u0130", "9" * 60)


def prepare(directory: Path, seeds: list[bytes]) -> None:
    (directory / "corpus").mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (directory / "corpus" / hashlib.sha256(seed).hexdigest()).write_bytes(seed)
    words = {word for seed in seeds for word in re.findall(rb"[A-Za-z][\w/-]{1,30}", seed)}
    words |= {word.encode() for word in EDGES + ODDITIES}
    quoted = ("".join(f"\\x{byte:02x}" for byte in word) for word in sorted(words))
    (directory / "dictionary").write_text("".join(f'"{word}"\n' for word in quoted))


def fuzz(program: list[str], directory: Path, seconds: int) -> bool:
    """Says whether the target held."""
    flags = {
        "max_total_time": seconds,
        "timeout": SLOW_SECONDS,
        "max_len": LONGEST_INPUT,
        "dict": directory / "dictionary",
        "artifact_prefix": f"{directory}/",
    }
    with (directory / "log").open("w") as log:
        command = [*program, *(f"-{name}={value}" for name, value in flags.items()), str(directory / "corpus")]
        status = subprocess.run(command, stdout=log, stderr=log, check=False).returncode
    lines = (directory / "log").read_text(errors="replace").splitlines()
    if status == 0:
        print(f"{directory.name}: {lines[-1]}", flush=True)
    else:
        story = [line for line in lines if not line.startswith(("#", "INFO:", "\t"))]
        print(f"{directory.name}: FAILED; see {directory}/log", *story[-30:], sep="\n    ", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=...")
    parser.add_argument("--programs", type=Path, required=True, help="the Rust targets' directory, which make fills in")
    parser.add_argument("--into", type=Path, required=True, help="for inputs and logs, which make fills in")
    parser.add_argument("--targets", nargs="+", choices=list(SEEDS), default=list(SEEDS), help="default: all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be 1 or more")

    failures = 0
    for name in arguments.targets:
        in_python = [sys.executable, "-m", "tests.fuzz.python_target", name]
        program = [str(arguments.programs / name)] if name in RUST_SEEDS else in_python
        prepare(arguments.into / name, SEEDS[name])
        failures += not fuzz(program, arguments.into / name, arguments.seconds)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
