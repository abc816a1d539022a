from contextlib import ExitStack

import pytest

from netconfig import NetconfigError
from netconfig_webui.slots import Slots


@pytest.mark.parametrize(("holders", "refused"), [("aa", "a"), ("aab", "c")])
def test_a_place_is_refused_past_either_limit_until_one_is_free(holders, refused):
    slots = Slots(3, 2, "wait")
    with ExitStack() as held:
        for sliver in holders:
            held.enter_context(slots.taken_by(sliver))
        with pytest.raises(NetconfigError, match="wait"):
            held.enter_context(slots.taken_by(refused))
    with slots.taken_by(refused):
        pass
