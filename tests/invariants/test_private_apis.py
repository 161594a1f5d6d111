"""Private names of Ray, numba and scikit-learn appear only in the modules that isolate them."""

import ast
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SOURCE_DIRECTORIES = ("shared", "workers", "coordinator", "skerry")
LIBRARIES = ("ray", "numba", "llvmlite", "sklearn")
INTERNAL_PACKAGES = ("numba.core", "numba.cpython", "numba.np", "numba.misc", "llvmlite")
"""These are internal, although their names have no underscore."""
ALLOWED_LIBRARIES = {
    "workers/pools/ray/compat.py": {"ray"},
    "skerry/integrations/search_cv.py": {"sklearn"},
    "shared/jit.py": {"numba", "llvmlite"},
    "skerry/regression/search/simd.py": {"numba", "llvmlite"},
    "skerry/regression/search/tracing.py": {"numba", "llvmlite"},
}


def is_private(dotted_name):
    parts = dotted_name.split(".")
    if parts[0] not in LIBRARIES:
        return False
    has_underscore = any(part.startswith("_") and not part.endswith("__") for part in parts)
    is_internal = any(f"{dotted_name}.".startswith(f"{name}.") for name in INTERNAL_PACKAGES)
    return has_underscore or is_internal


def find_private_names(source):
    """Return the private imports, attributes and keywords in `source`, as dotted names."""
    nodes = list(ast.walk(ast.parse(source)))
    names = set()
    aliases = {"ray": "ray"}  # modules bind it with `ray = import_ray()`
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                names.add(prefix + alias.name)
                aliases[alias.asname or alias.name] = prefix + alias.name

    def resolve_name(node):
        if isinstance(node, ast.Attribute):
            return f"{resolve_name(node.value)}.{node.attr}"
        if isinstance(node, ast.Call):
            function_name = resolve_name(node.func)
            return "ray" if function_name.endswith("import_ray") else function_name
        return aliases.get(node.id, node.id) if isinstance(node, ast.Name) else "?"

    for node in nodes:
        if isinstance(node, ast.Attribute):
            names.add(resolve_name(node))
        elif isinstance(node, ast.Call):
            names.update(f"{resolve_name(node.func)}.{keyword.arg}" for keyword in node.keywords)
    return set(filter(is_private, names))


def test_source_uses_private_names_only_in_allowed_modules():
    violations = {}
    for directory in SOURCE_DIRECTORIES:
        for path in (REPOSITORY / directory).rglob("*.py"):
            relative_path = path.resolve().relative_to(REPOSITORY.resolve()).as_posix()
            allowed = ALLOWED_LIBRARIES.get(relative_path, set())
            names = find_private_names(path.read_text())
            if forbidden := {name for name in names if name.partition(".")[0] not in allowed}:
                violations[relative_path] = forbidden
    assert violations == {}


@pytest.mark.parametrize(
    ("source", "expected_names"),
    [
        ("import ray._raylet", {"ray._raylet"}),
        ("ray = import_ray(); ray._private", {"ray._private"}),
        ("compat.import_ray()._private", {"ray._private"}),
        ("import ray as r; r.init(_memory=1, num_cpus=1)", {"ray.init._memory"}),
        ("from numba import core", {"numba.core"}),
        ("from sklearn.utils import _safe_indexing", {"sklearn.utils._safe_indexing"}),
        ("import numba; numba.__version__; numba.njit; self._ray", set()),
    ],
)
def test_scanner_finds_private_names(source, expected_names):
    assert find_private_names(source) == expected_names
