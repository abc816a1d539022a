"""A sweep's file, its trials' output and its statistics, without a node."""

import json

import pytest
from scipy import stats

from netconfig import InvalidInputError, Link
from netconfig.sweep.design import read_design
from netconfig.sweep.measures import MeasureError, read_figures
from netconfig.sweep.summary import student_quantile

STUDY = """
link = "profile {profile} IN queue {buffer}"
command = ["./fetch.sh", "--cc={cc}", "${HOME} {{cc}} {\\"a\\": 1}"]
repeat = 2
[vary]
profile = ["3g", "two words"]
buffer = ["1bdp", 8]
cc = ["{buffer}"]
"""
NO_PIPES = Link.__new__(Link)
NO_PIPES.pipes = {}


@pytest.fixture
def design(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "s.toml").write_bytes(text.encode(encoding))
        return read_design(str(tmp_path / "s.toml"))

    return read


def test_a_value_stays_part_of_one_word(design):
    last = design(STUDY).trials[-1]
    assert last.link == ["profile", "two words", "IN", "queue", "8"]
    assert last.command == ["./fetch.sh", "--cc={buffer}", '${HOME} {cc} {"a": 1}']


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_another_editor_asks_for_the_same_trials(design, encoding):
    assert design(STUDY.replace("\n", "\r\n"), encoding).trials == design(STUDY).trials


def test_the_order_is_shuffled_by_the_seed_and_a_changed_trace_makes_new_trials(design, tmp_path):
    text = 'link = "IN trace t"\ncommand = "echo {n1}"\n[vary]\nn1 = [1, 2, 3, 4, 5, 6, 7, 8]'
    orders = [[str(each) for each in design(f"seed = {seed}\n{text}").in_running_order()] for seed in (1, 1, 2)]
    assert orders[0] == orders[1] != orders[2] != sorted(orders[2])
    before = {each.id for each in design(text).trials}
    (tmp_path / "t").write_text("1\n")
    assert not before & {each.id for each in design(text).trials}


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("repeat", "repeats", "write repeat"),
        ("repeat = 2\n[vary]", "[vary]\nrepeat = 2", "move it above"),
        ("repeat = 2", "repeat = 30000", "the limit is 100000"),
        ("--cc={cc}", "{c}", "{c} is not below"),
        ("--cc={cc}", "", "nothing uses it"),
        ("8]", '"1bdp"]', "each once"),
        ("queue {buffer}", "queue {buffer} > log", "no shell"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(design, old, new, advice):
    with pytest.raises(InvalidInputError) as refusal:
        design(STUDY.replace(old, new))
    assert advice in str(refusal.value)


def test_figures_come_from_result_lines_and_from_iperf3():
    end = {"sum_received": {"bits_per_second": 5e6}, "sum_sent": {"retransmits": 3}, "streams": []}
    output = (
        f"50 %\rRESULT time_s 1.5\r\n{json.dumps({'start': {}, 'end': end}, indent=1)}\nRESULTS follow\nRESULT b -2e-3"
    )
    assert read_figures(output, "", NO_PIPES, []) == {
        "time_s": 1.5,
        "b": -0.002,
        "iperf3_mbps": 5,
        "iperf3_retransmits": 3,
    }


@pytest.mark.parametrize(
    "output",
    [
        "RESULT a nan",
        "RESULT a",
        "RESULT: a 1",
        "RESULT a 1 ms",
        "RESULT a 1\nRESULT a 2",
        "RESULT cc 1",
        '{"start": {}, "error": "x"}',
    ],
)
def test_output_that_cannot_be_trusted_fails_its_trial(output):
    with pytest.raises(MeasureError):
        read_figures(output, "", NO_PIPES, ["cc"])


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 29, 1000])
def test_intervals_are_by_students_t(degrees):
    assert student_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-9)
