"""pip alone, outside the checkout, gives a product that works. A git URL installs the last commit."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.installation import CHECKOUT, public_directory

GIT_URL = f"git+{CHECKOUT.as_uri()}"
PROGRAMS = ["netconfig", "netconfigd", "dummynetd", "ipfw", "dnctl", "netconfig-web", "netconfig-vsys"]
OWN_CRATES = ["dummynet-model", "ipfw", "dummynetd"]
MAIN_JOB = "tests/live/test_pipes.py::test_a_profile_gives_its_link"


def run(*command, cwd="/", env=None, check=True):
    result = subprocess.run(
        command, cwd=cwd, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, umask=0o022
    )
    assert result.returncode == 0 or not check, result.stdout
    return result


def built_wheel():
    (wheel,) = CHECKOUT.glob("dist/netconfig_emulator-*.whl")
    return wheel


@pytest.fixture
def environment():
    """A fresh virtual environment with its own pip."""
    with public_directory() as directory:
        run(sys.executable, "-m", "venv", directory)
        yield directory


def assert_works(environment):
    for program in PROGRAMS:
        assert "0.1.0" in run(environment / "bin" / program, "--version").stdout
    (installed,) = environment.glob("lib/*/site-packages/netconfig_profiles")
    assert profile_names(installed) == profile_names(CHECKOUT / "profiles")
    pytest_as_root = ["scripts/as-root", sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider"]
    run(*pytest_as_root, MAIN_JOB, f"--programs={environment / 'bin'}", cwd=CHECKOUT)


def profile_names(directory):
    return {path.name for path in directory.glob("*.toml")}


def test_one_wheel_serves_every_python_from_3_10():
    assert "-cp310-abi3-linux_" in built_wheel().name


def test_the_wheel(environment):
    run(environment / "bin/pip", "install", built_wheel())
    assert_works(environment)


@pytest.mark.timeout(900)
def test_a_git_url(environment, tmp_path):
    # A copy of the compiled dependencies saves minutes. Our own crates are newer in pip's clone, and are built again.
    target = CHECKOUT / "backend/dummynet/target/wheel"
    run("flock", CHECKOUT / "build/lock", "cp", "-a", target / "release", tmp_path)
    # Without PYO3_PYTHON the build has only what pyproject.toml asks for.
    settings = {name: value for name, value in os.environ.items() if name != "PYO3_PYTHON"}
    # pip clones below TMPDIR, where cargo finds this. Optimising them once more would take a minute and show nothing.
    (tmp_path / ".cargo").mkdir()
    unoptimised = (f"profile.release.package.{crate}.opt-level = 0\n" for crate in OWN_CRATES)
    (tmp_path / ".cargo/config.toml").write_text("".join(unoptimised))
    settings |= {"CARGO_TARGET_DIR": str(tmp_path), "TMPDIR": str(tmp_path)}
    run(environment / "bin/pip", "install", GIT_URL, env=settings)
    shutil.rmtree(tmp_path / "release")
    assert_works(environment)


@pytest.mark.parametrize(
    ("version", "complaint"), [(None, "there is no working cargo on PATH"), ("1.63.0", "cargo is 1.63.0")]
)
def test_a_missing_or_old_rust_is_told_what_to_install(tmp_path, version, complaint):
    for tool in ("git", "sh", "dirname", "sed", "cut", "sort"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    for tool in ("cargo", "rustc") if version else ():
        (tmp_path / tool).write_text(f"#!/bin/sh\necho {tool} {version}\n")
        (tmp_path / tool).chmod(0o755)
    build = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", GIT_URL]
    result = run(*build, cwd=tmp_path, env={**os.environ, "PATH": str(tmp_path)}, check=False)
    assert result.returncode != 0
    assert f"netconfig needs Rust 1.88 or later to build its engine, but {complaint}" in result.stdout
    assert "rustup" in result.stdout
