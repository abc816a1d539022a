"""Adds the engine's Rust programs to the wheel. Everything else is in pyproject.toml."""

import subprocess

from setuptools import setup
from setuptools_rust import RustBin, build_rust


class BuildEngine(build_rust):
    def run(self) -> None:
        # Cargo's own complaints about its age do not say what to install.
        check = subprocess.run(["sh", "scripts/check-rust"], stderr=subprocess.PIPE, text=True)
        if check.returncode != 0:
            raise SystemExit(check.stderr)
        super().run()


setup(
    cmdclass={"build_rust": BuildEngine},
    # The wheel holds programs and no extension module, so one serves every Python.
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
    rust_extensions=[
        RustBin(program, f"backend/dummynet/{crate}/Cargo.toml", cargo_manifest_args=["--locked"])
        for program, crate in [("ipfw", "ipfw"), ("dnctl", "ipfw"), ("dummynetd", "daemon")]
    ],
)
