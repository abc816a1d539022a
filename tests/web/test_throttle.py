import pytest

from netconfig import BadTokenError, NetconfigError
from netconfig_webui.throttle import Throttle


class Door:
    def __init__(self):
        self.now = 0
        self.throttle = Throttle(lambda: self.now)

    def knock(self, address, secret, meanwhile=lambda: None):
        def ask_backend():
            meanwhile()
            if not secret.startswith("good"):
                raise BadTokenError("bad_token", "no")
            return "in"

        try:
            return self.throttle.attempt(address, secret, ask_backend)
        except NetconfigError as error:
            return error.code


@pytest.fixture
def door():
    return Door()


def test_failures_are_throttled_by_address_for_a_minute_and_a_good_token_still_works(door):
    assert [door.knock("a", "bad") for _ in range(11)] == ["bad_token"] * 10 + ["throttled"]
    assert (door.knock("b", "bad"), door.knock("a", "good")) == ("bad_token", "in")
    door.now = 61
    assert door.knock("a", "bad") == "bad_token"


def test_changing_the_address_does_not_help(door):
    assert [door.knock(str(number), "bad") for number in range(101)][-2:] == ["bad_token", "throttled"]


def test_guesses_take_two_threads_at_most_and_never_a_known_tokens(door):
    door.knock("a", "good")
    for _ in range(10):
        door.knock("a", "bad")
    seen = []

    def while_two_guesses_wait():
        seen.extend(door.knock("a", secret) for secret in ("good", "good but new"))

    door.knock("a", "bad", lambda: door.knock("a", "bad", while_two_guesses_wait))
    assert seen == ["in", "throttled"]
