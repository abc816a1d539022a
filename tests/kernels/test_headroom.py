"""The classifier stays well within the verifier's limits, so that the next change or kernel does not break it."""

import platform
import re
import struct

from tests.support.installation import CHECKOUT

STACK_LIMIT = 512
INSTRUCTION_LIMIT = 1_000_000
# The most that any kernel rounds a frame up to.
FRAME_STEP = 32
CALL, OF_OWN_FUNCTION = 0x85, 1


def calls_in(code):
    """The place of each call of another function of the program, and of that function."""
    for place, (operation, registers, _, distance) in enumerate(struct.iter_unpack("<BBhi", code)):
        if operation == CALL and registers >> 4 == OF_OWN_FUNCTION:
            yield place, place + 1 + distance


def frames_in(log):
    """The newest kernels give each function a line, and the others list all on one."""
    frames = re.findall(r"^subprog .* stack (\d+)$", log, re.MULTILINE)
    return [int(frame) for frame in frames or re.search(r"stack depth ([\d+]+)", log)[1].split("+")]


def deepest_stack(code, frames):
    """The verifier gives each function's frame, and limits their sum along a chain of calls."""
    calls = list(calls_in(code))
    starts = sorted({0, *(target for _, target in calls)})
    assert len(starts) == len(frames)

    def depth(function):
        end = [*starts, len(code)][function + 1]
        callees = {starts.index(target) for place, target in calls if starts[function] <= place < end}
        own = -(-max(frames[function], 1) // FRAME_STEP) * FRAME_STEP
        return own + max(map(depth, callees), default=0)

    return depth(0)


def test_stack_and_instructions_have_room_to_spare(lab, note):
    logs = lab.node.directory
    preload = CHECKOUT / f"build/kernels/verifier_log-{platform.machine()}.so"
    lab.node.run(f"env LD_PRELOAD={preload} VERIFIER_LOGS={logs} dummynetd --check --workers 8")
    stacks, instructions = {}, {}
    for file in logs.glob("*.log"):
        log = file.read_text()
        stacks[file.stem] = deepest_stack(file.with_suffix(".code").read_bytes(), frames_in(log))
        instructions[file.stem] = int(re.search(r"processed (\d+) insns", log)[1])
    assert {"dummynet_in", "dummynet_out", "dummynet_ip_out"} <= stacks.keys()

    stack, verified = max(stacks.values()), max(instructions.values())
    note(f"the classifier's stack: {stack} of {STACK_LIMIT} bytes")
    note(f"its instructions, as the verifier counts: {verified:,} of {INSTRUCTION_LIMIT:,}")
    assert stack <= STACK_LIMIT * 3 / 4
    assert verified <= INSTRUCTION_LIMIT / 4
