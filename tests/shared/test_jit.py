"""The disk cache of compiled kernels, tested on a duplicate of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skerry

SAMPLING_SCRIPT = """
from skerry.shared.spaces.bits import Bits, _sample_bits
from skerry.shared.random_streams import Stream
out = Bits(64).allocate_genomes(1)
Bits(64).sample(Stream(1), out)
print(out.item(), len(_sample_bits.stats.cache_hits))
"""
LATER_COMPILATION_SCRIPT = """
import sys, numba, numpy as np
from skerry.shared.spaces.bits import find_lowest_set_bit
print("numba.np.arraymath" in sys.modules)
print(numba.njit(lambda word: find_lowest_set_bit(word))(np.uint64(8)))
print(numba.njit(lambda: np.ones(3).sum())())
"""


@pytest.fixture
def package_parent(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skerry.__file__).parent, tmp_path / "skerry", ignore=ignore)
    return tmp_path


def sample_in_subprocess(directory, **environment):
    """Return a sampled word, and whether its kernel was loaded from the cache."""
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", SAMPLING_SCRIPT]
    value, hit_count = subprocess.check_output(
        command, cwd=directory, env=env | environment
    ).split()
    return int(value), bool(int(hit_count))


def test_kernel_cache_is_invalidated_by_a_change_to_an_imported_module(package_parent):
    value, is_cached = sample_in_subprocess(package_parent)
    assert not is_cached
    assert sample_in_subprocess(package_parent) == (value, True)
    helper_path = package_parent / "skerry/shared/random_streams.py"
    helper_path.write_text(helper_path.read_text().replace("np.uint64(31)", "np.uint64(29)"))
    assert sample_in_subprocess(package_parent)[0] != value


def test_kernel_runs_without_a_writable_cache_directory(package_parent):
    # Permissions do not restrict root, so a file occupies the path of every cache directory.
    for directory in [path for path in package_parent.rglob("*") if path.is_dir()]:
        (directory / "__pycache__").touch()
    unwritable_home = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    expected, _ = sample_in_subprocess(package_parent, **unwritable_home)
    assert sample_in_subprocess(package_parent, **unwritable_home) == (expected, False)


def test_cached_kernel_loads_without_the_compiler_and_later_functions_compile(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    def run_script(script):
        return subprocess.check_output([sys.executable, "-c", script], env=environment).split()

    expected_value, _ = run_script(SAMPLING_SCRIPT)
    output = run_script(SAMPLING_SCRIPT + LATER_COMPILATION_SCRIPT)
    assert output == [expected_value, b"1", b"False", b"3", b"3.0"]
