"""The lazily imported public names, and what the start of the program imports."""

import pytest

import skerry as sk

OPTIONAL_MODULES = ("fastapi", "httpx", "optuna", "pandas", "sklearn", "sympy")


@pytest.mark.parametrize("name", dir(sk))
def test_public_name_resolves_to_object_of_that_name(name):
    assert getattr(sk, name).__name__ == name


def test_dir_adds_optional_names_to_all():
    adapter_names = {"OptunaSampler", "SearchCV", "TuneSearcher"}
    assert set(dir(sk)) - set(sk.__all__) == {
        "Client",
        "SymbolicClassifier",
        "SymbolicRegressor",
        "export",
        "load",
        *adapter_names,
    }


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="module 'skerry' has no attribute 'minimise'"):
        _ = sk.minimise


def test_star_import_needs_no_optional_extra(run_script):
    run_script(f"""
        import sys
        sys.modules.update(dict.fromkeys({OPTIONAL_MODULES}))
        from skerry import *
        assert callable(minimize) and "skerry.storage.database" not in sys.modules
    """)


def test_command_line_import_does_not_load_engine(run_script):
    run_script("""
        import sys
        import skerry.cli.main
        loaded = {"numba", "numpy", "pydantic", "skerry.coordinator"} & sys.modules.keys()
        assert not loaded, loaded
    """)
