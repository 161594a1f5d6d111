"""Reading a `Command`'s values by regular expression."""

import re

import pytest

import skerry as sk

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

SPACE = {"x": sk.Real(0, 1)}


def test_patterns_read_last_match_of_each_value():
    output = r"drag = 9\r\ndrag = 1.5D-01\r\nLIFT 3\r\nno drag = 7\r\n"
    patterns = {"drag": r"^drag = (.*)$", "lift": re.compile(r"lift (\d+)", re.IGNORECASE)}
    assert sk.Command(["printf", output], patterns=patterns)({}) == {"drag": 0.15, "lift": 3}


def test_pattern_finds_value_at_start_of_large_output_file():
    script = "(echo energy -2.5; seq 800000) > log"
    assert sk.Command(["sh", "-c", script], output="log", patterns=r"energy (\S+)")({}) == -2.5


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("diverged", r"Expected a match of .* for drag in stdout.txt; its last line is 'diverged'"),
        ("drag 1,5", r"Expected a number for drag in stdout.txt; .* captured '1,5'"),
    ],
)
def test_patterns_fail_evaluation_without_number(output, message):
    with pytest.raises(sk.FitnessError, match=message):
        sk.Command(["echo", output], patterns={"drag": r"drag (\S+)"})({})


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ({"drag": "(a"}, "patterns: drag: expected a regular expression"),
        (["(a)"], "patterns: expected a regular expression"),
        ("drag", "expected one group around the number"),
        ("(a)", r"expected one for each of \['drag', 'lift'\], got a single pattern"),
        ({"drag": "(a)"}, r"expected one for each of \['drag', 'lift'\], got \['drag'\]"),
    ],
)
def test_run_rejects_invalid_patterns_before_evaluating(patterns, message):
    with pytest.raises(sk.InputError, match=message):
        sk.evolve(
            sk.Command(["echo"], patterns=patterns),
            SPACE,
            objectives={"drag": "min", "lift": "max"},
        )


def test_resume_refuses_changed_pattern():
    def run_with_pattern(pattern):
        command = sk.Command(["echo", "a {{x}} b 1"], patterns=pattern)
        return sk.minimize(command, SPACE, population=4, generations=0, workers=0, store="run.db")

    assert run_with_pattern(r"a (\S+)").best.fitness == run_with_pattern(r"a (\S+)").best.fitness
    with pytest.raises(sk.InputError, match="`fitness` is not the same"):
        run_with_pattern(r"b (\S+)")
