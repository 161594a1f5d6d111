"""An external program as the fitness function."""

import sys
from pathlib import Path

import numpy as np
import pytest

import skerry as sk

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

FAULTS = ["hang", "segfault", "exception", "nan"]
SPACE = {"fault": sk.Choice([*FAULTS, *FAULTS[1:] * 2, None, None, None]), "x": sk.Real(0, 1)}
ONE_GENERATION = {"generations": 0, "seed": 3, "workers": 0}


def test_command_passes_genome_through_every_channel_without_shell(write_file):
    write_file("case/in.cfg", "wall {{wall}} {{ name }}")
    write_file("case/result.json", "-99")
    script = """
        import json, os, sys
        genome = json.load(sys.stdin)
        assert genome == json.load(open("genome.json")) and not os.path.exists("result.json")
        assert open("in.cfg").read() == f"wall {genome['wall']} {genome['name']}"
        assert sys.argv[1:] == ["--name=" + genome["name"]]
        json.dump({"fitness": genome["wall"], "directory": os.getcwd()}, open("result.json", "w"))
        """
    write_file("simulate.py", script)
    arguments = [sys.executable, "simulate.py", "--name={{name}}"]
    command = sk.Command(arguments, "case", ["in.cfg"], "result.json")
    space = {"wall": sk.Real(0, 1), "name": sk.Choice(["a b; exit 1", "$(x) {{wall}}"])}
    result = sk.minimize(command, space, population=6, **ONE_GENERATION)
    assert result.failure is None and result.best.fitness == result.best.genome["wall"]
    assert not Path(result.best.extras["directory"]).exists()


def test_command_call_raises_fitness_error_with_standard_error():
    with pytest.raises(sk.FitnessError, match="no license"):
        sk.Command(["sh", "-c", "echo no license >&2; exit 3"])({})


def test_command_call_inside_fitness_function_fails_only_its_evaluation():
    command = sk.Command(["sh", "-c", "[ {{0}} = 1 ] || kill -SEGV $$; echo 1"])
    options = {"initial": [[0], [1]], "population": 2, **ONE_GENERATION}
    result = sk.minimize(lambda genes: command(genes), sk.Integers(0, 1, size=1), **options)
    assert result.best.fitness == 1
    assert result.failure_counts == {"crashed": 1}


def test_command_classifies_failures_and_retains_twenty_directories(tmp_path):
    script = """
        echo "about {{fault}}" >&2
        case {{fault}} in
            hang) sleep 600;; segfault) kill -SEGV $$;; exception) exit 3;; nan) echo NaN;;
            *) seq 1500000; echo 1.5D+00;;
        esac
        """
    command = sk.Command(["sh", "-c", script])
    options = ONE_GENERATION | {"population": 40, "evaluation_timeout": 2, "store": "run.db"}
    assert sk.minimize(command, SPACE, **options).best.fitness == 1.5
    table = sk.export("run.db").dropna(subset="cause")
    statuses = dict(zip(FAULTS, ["timed out", "crashed", "raised", "unusable"], strict=True))
    assert dict(zip(table.fault, table.status, strict=True)) == statuses
    assert all(f"about {row.fault}" in row.cause for row in table.itertuples())
    stderr_paths = list(tmp_path.glob("run.db.failures/*/stderr.txt"))
    assert len(stderr_paths) == 20 < len(table)
    assert all("about" in path.read_text() for path in stderr_paths)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("echo 1",), "expected a list"),
        ((["./nothing"],), "expected an executable program, got './nothing'"),
        ((["echo"], "nowhere"), "folder: expected an existing directory, got nowhere"),
        ((["echo"], None, ["in.cfg"]), "templates: expected an existing file, got in.cfg"),
        ((["echo"], None, [], "../out"), "inside the evaluation's directory"),
        ((["echo", "{{falt}}"],), "unknown placeholder 'falt'; did you mean 'fault'"),
    ],
)
def test_command_rejects_invalid_arguments_before_running(arguments, message):
    with pytest.raises(sk.InputError, match=message):
        sk.minimize(sk.Command(*arguments), SPACE)


def test_command_receives_bits_as_integers():
    command = sk.Command(["sh", "-c", 'test "$(cat)" = "[1, 0]" && echo {{0}}'])
    assert command(np.array([True, False])) == 1
