import os

import pytest

import netconfig
from netconfig.api import offline


@pytest.fixture
def client(programs, tmp_path, monkeypatch):
    """A client in an empty directory, with the real ipfw, no backend, and `site/` as the site's profiles."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("NETCONFIG_SOCKET", "absent.sock")
    monkeypatch.setattr(offline, "DEFAULT_SITE_DIR", tmp_path / "site")
    (tmp_path / "site").mkdir()
    return netconfig.Client()
