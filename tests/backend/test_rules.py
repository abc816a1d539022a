import random

import pytest

from netconfigd.engine import rules
from netconfigd.engine.rules import MAX_SLIVER_ID, FreePipeNumbers, block, by_precedence
from tests.backend.builders import BINDING, link, sliver

BOTH = {"in": 10000, "out": 10001}


def change_commands(owner, before, after):
    return rules.change_commands(owner, before, after, BINDING)


def test_a_first_link_sets_up_the_sliver():
    assert change_commands(sliver(), [], [link("client 22,80@10.0.0.5", BOTH)]) == [
        "sliver 1 config uid 40001 memory 4096B spill 8192B pps 50",
        "pipe 10000 config delay 10ms",
        "pipe 10001 config delay 10ms",
        "add 10000 pipe 10000 in src-ip 10.0.0.5 src-port 22,80 sliver 1 // client 22,80@10.0.0.5",
        "add 10000 pipe 10001 out dst-ip 10.0.0.5 dst-port 22,80 sliver 1 // client 22,80@10.0.0.5",
        "add 19999 allow sliver 1",
        "table 1 add 1 10000",
    ]


def test_the_last_link_takes_the_sliver_with_it():
    assert change_commands(sliver(), [link("client 80", BOTH)], []) == [
        "table 1 delete 1",
        "delete 10000 19999",
        "pipe 10000 delete",
        "pipe 10001 delete",
        "sliver 1 delete",
    ]


@pytest.mark.parametrize(
    ("text", "pipes", "inbound", "outbound"),
    [
        ("server 80@::1", BOTH, "pipe 10000 in src-ip ::1 dst-port 80", "pipe 10001 out dst-ip ::1 src-port 80"),
        ("client udp/any", BOTH, "pipe 10000 in proto udp", "pipe 10001 out proto udp"),
        ("client 80", {"out": 10000}, "allow in src-port 80", "pipe 10000 out dst-port 80"),
        ("client any", {}, "allow in", "allow out"),
        (
            "service 1-9",
            {"shared": 10000},
            "pipe 10000 in { src-port 1-9 or dst-port 1-9 }",
            "pipe 10000 out { src-port 1-9 or dst-port 1-9 }",
        ),
    ],
)
def test_each_kind_of_link_has_its_pair_of_rules(text, pipes, inbound, outbound):
    commands = change_commands(sliver(), [], [link(text, pipes)])
    side = " accepting" if text.startswith("server") else ""
    assert [command for command in commands if command.startswith("add 10000")] == [
        f"add 10000 {rule} sliver 1{side} // {text}" for rule in (inbound, outbound)
    ]


def test_new_options_touch_only_that_links_pipes():
    bystander = link("client 22", {"in": 10002})
    before, after = link("client 80", {"in": 10000}), link("client 80", {"in": 10000}, options="plr 0.5")
    assert change_commands(sliver(), [bystander, before], [bystander, after]) == ["pipe 10000 config plr 0.5"]


def test_setting_the_same_options_again_restarts_the_random_sequence():
    before, after = ([link("client 80", {"in": 10000}, options="plr 0.5 seed 7")] for _ in range(2))
    assert change_commands(sliver(), before, after) == ["pipe 10000 config plr 0.5 seed 7"]


def test_precedence_does_not_depend_on_the_order_of_creation():
    ranked = [
        "client any@10.0.0.1",
        "client 80@10.0.0.0/8",
        "client 80@::/0",
        "service tcp/80",
        "client 80",
        "server 80",
        "service 80",
        "client 80,443",
        "client 1-65535",
        "client any",
    ]
    links = [link(text) for text in ranked]
    for seed in range(10):
        random.Random(seed).shuffle(links)
        assert [str(each.key) for each in by_precedence(links)] == ranked


def test_numbers_are_the_lowest_free_in_the_slivers_own_block():
    numbers = FreePipeNumbers(sliver(2), [link("client 80", {"in": 20000, "out": 20002})])
    assert [numbers.take(direction) for direction in ("out", "in", "shared", "out")] == [20001, 20004, 20006, 20003]
    assert len({numbers.take("out") for _ in range(9994)}) == 9994
    assert block(sliver(1))[0] > 2000
    assert block(sliver(MAX_SLIVER_ID))[-1] < 2**32 - 1
