"""The example that sizes a circuit with ngspice, from only a netlist template and a spec."""

import json
import re
import subprocess

import pytest

import skerry as sk
from skerry.api.spec import read_spec


def test_amplifier_spec_reports_front_that_kept_netlists_reproduce(examples_directory, tmp_path):
    path = examples_directory / "amplifier/spec.toml"
    options = {"evaluations": 30, "workers": 0, "store": tmp_path / "run.db"}
    result = sk.evolve(**read_spec(path, path.read_text()) | options)
    assert result.feasible

    (index_path,) = tmp_path.glob("run.db.best/*/index.json")
    entries = json.loads(index_path.read_text())
    assert len(entries) == 10
    assert entries[0]["genome"] in list(result.front.genomes)
    netlist_path = index_path.parent / entries[0]["directory"] / "amplifier.cir"
    output = subprocess.check_output(["ngspice", "-b", netlist_path], text=True)
    values = {name: float(text) for name, text in re.findall(r"(?m)^(\w+) = (\S+)$", output)}
    assert values["gain_db"] >= 20
    assert values["bandwidth_mhz"] == pytest.approx(entries[0]["fitness"]["bandwidth_mhz"])
