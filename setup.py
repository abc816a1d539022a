"""Adds the engine's Rust programs, the man pages and the shells' completions to the wheel.

Everything else is in pyproject.toml.
"""

import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools_rust import RustBin, build_rust


class BuildEngine(build_rust):
    def run(self) -> None:
        # Cargo's own complaints about its age do not say what to install.
        check = subprocess.run(["sh", "scripts/check-rust"], stderr=subprocess.PIPE, text=True)
        if check.returncode != 0:
            raise SystemExit(check.stderr)
        super().run()


class BuildPython(build_py):
    def run(self) -> None:
        super().run()
        subprocess.run([sys.executable, "-B", "-m", "scripts.build_share", "build/share"], check=True)
        for path in sorted(Path("build/share").rglob("*")):
            if path.is_file():
                self.distribution.data_files.append((str(path.parent.relative_to("build")), [str(path)]))


setup(
    cmdclass={"build_py": BuildPython, "build_rust": BuildEngine},
    data_files=[],
    # The wheel holds programs and no extension module, so one serves every Python.
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
    rust_extensions=[
        RustBin(program, f"backend/dummynet/{crate}/Cargo.toml", cargo_manifest_args=["--locked"])
        for program, crate in [("ipfw", "ipfw"), ("dnctl", "ipfw"), ("dummynetd", "daemon")]
    ],
)
