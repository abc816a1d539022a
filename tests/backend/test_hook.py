"""The hook, as a real program."""

import json
import os
from contextlib import closing

import pytest

from netconfigd.access.accounts import Accounts
from netconfigd.access.config import parse_config
from netconfigd.access.policy import Policy
from netconfigd.services import hook as hook_module
from netconfigd.services.hook import Hook
from tests.support.checks import wait_until


@pytest.fixture
def hook_of(tmp_path):
    def make(script, timeout="10s"):
        text = f"hook = {json.dumps(['/bin/sh', '-c', f'cd {tmp_path}; {script}'])}\nhook_timeout = '{timeout}'"
        return closing(Hook(Policy(parse_config(text, tmp_path / "policy"), Accounts())))

    return make


def lines(file, count):
    wait_until(f"the hook has written {count} lines", lambda: file.exists() and file.read_text().count("\n") >= count)
    return file.read_text().splitlines()


def test_an_event_arrives_as_json_and_as_variables_and_stays_text(hook_of, tmp_path):
    event = {"sliver": "7", "run": None, "settings": "$(touch ran); `touch ran`"}
    with hook_of('cat >>out; echo "$NETCONFIG_SETTINGS|$NETCONFIG_RUN" >>out') as hook:
        hook.announce(event)
        document, variables = lines(tmp_path / "out", 2)
    assert (json.loads(document), variables) == (event | {"missed": 0}, f"{event['settings']}|")
    assert not (tmp_path / "ran").exists()


def test_a_stuck_hook_is_killed_with_its_children_and_the_next_event_is_served(hook_of, tmp_path):
    with hook_of('[ "$NETCONFIG_SLIVER" = b ] || { sleep 99 & echo $! >child; wait; }; echo done >out', "1s") as hook:
        for sliver in "ab":
            hook.announce({"sliver": sliver})
        lines(tmp_path / "out", 1)
    child = f"/proc/{int((tmp_path / 'child').read_text())}/cwd"
    wait_until("the hook's child has ended", lambda: not os.path.exists(child))


def test_a_busy_sliver_loses_only_its_own_events_and_the_hook_is_told(hook_of, tmp_path, monkeypatch):
    monkeypatch.setattr(hook_module, "MAX_WAITING_PER_SLIVER", 2)
    with hook_of("echo $NETCONFIG_SLIVER $NETCONFIG_MISSED >>out; until [ -e go ]; do sleep 0.01; done") as hook:
        hook.announce({"sliver": "first"})
        lines(tmp_path / "out", 1)
        for sliver in "aaaaab":
            hook.announce({"sliver": sliver})
        (tmp_path / "go").touch()
        lines(tmp_path / "out", 4)
        hook.announce({"sliver": "a"})
        assert lines(tmp_path / "out", 5) == ["first 0", "a 0", "b 0", "a 0", "a 3"]
