"""The table of features. A case writes its input files for a size, and returns its steps."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import skerry as sk
from benchmarks.features import adapters, model
from skerry.api.spec import read_spec

SPEC = Path("project/spec.toml")  # a submission uploads this directory, so outputs go beside it
COST = 'objectives = { cost = "min" }'


class Step(NamedTuple):
    """One action in each interface, or None where the interface does not offer it.

    `python` and `service` receive their own first step's return value. In that step, `service`
    receives the client.
    """

    name: str
    python: Callable[[Any], object] | None = None
    command: str | None = None
    service: Callable[[Any], object] | None = None


def run_spec(_, **options):
    arguments = read_spec(SPEC, SPEC.read_text()) | options
    result = sk.evolve(**arguments, seed=1, progress=False)
    str(result)
    return result


def submit_spec(client):
    run = client.submit(SPEC, seed=1)
    str(run.wait())
    return run


def extend_remote_run(run):
    run.resume(generations=6)
    run.wait()


RUN = Step("run", run_spec, f"run {SPEC} --seed 1 --store run.db", submit_spec)
TABLE_STEPS = [
    Step("top", lambda result: result.get_top(), None, lambda run: run.query_evaluations()),
    Step(
        "importances",
        lambda result: result.get_importances(),
        service=lambda run: run.result().get_importances(),
    ),
    Step(
        "export",
        lambda _: sk.export("python.db").to_csv("python.csv"),
        "export run.db run.csv",
        lambda run: run.download("service.csv"),
    ),
    Step(
        "show",
        lambda _: json.dumps(sk.load("python.db").to_dict()),
        "show run.db --json",
        lambda run: json.dumps(run.result().to_dict()),
    ),
    Step(
        "resume",
        partial(run_spec, store="python.db", generations=6),
        "resume run.db --generations 6",
        extend_remote_run,
    ),
]


def write_spec(function: str, space: str, evaluations: int, keys: str = COST) -> list[Step]:
    fitness = f'{{ function = "model.py:{function}" }}' if function.isidentifier() else function
    budget = f"evaluations = {evaluations}" if evaluations else ""
    SPEC.parent.mkdir(exist_ok=True)
    SPEC.write_text(f"{keys}\n{budget}\nfitness = {fitness}\nspace = {{ {space} }}\n")
    shutil.copy(model.__file__, SPEC.parent)
    return [RUN]


def format_reals(size: int, low: float = -2) -> str:
    return f'type = "reals", low = {low}, high = 2, size = {size}'


def format_settings(group_count: int, is_conditional: bool = False) -> str:
    """Return a dict space of three parameters per group."""
    parameters = []
    for index in range(group_count):
        condition = f', active_if = {{ kind{index} = ["a", "ccc"] }}' if is_conditional else ""
        parameters += [
            f'kind{index} = {{ type = "choice", values = ["a", "bb", "ccc"] }}',
            f'rate{index} = {{ type = "real", low = 0.01, high = 9, log = true{condition} }}',
            f'depth{index} = {{ type = "ordinal", values = [1, 2, 4, 8]{condition} }}',
        ]
    return ", ".join(parameters)


def write_vector(space: str, size: int, evaluations: int) -> list[Step]:
    function = "score_letters" if "categories" in space else "score_neighbors"
    return write_spec(function, f"{space}, size = {size}", evaluations)


def write_subset(size: int, count: int, evaluations: int) -> list[Step]:
    return write_vector(f'type = "subset", count = {count}', size, evaluations)


def write_settings(is_conditional: bool, group_count: int, evaluations: int) -> list[Step]:
    return write_spec("score_settings", format_settings(group_count, is_conditional), evaluations)


def write_grid(value_count: int) -> list[Step]:
    space = [f'{name} = {{ type = "integer", low = 1, high = {value_count} }}' for name in "abc"]
    return write_spec("score_settings", ", ".join(space), value_count**3)


def write_early_stopping(group_count: int, evaluations: int) -> list[Step]:
    keys = f"{COST}\nfidelity = {{ low = 1, high = 50 }}"
    return write_spec("train", format_settings(group_count), evaluations, keys)


def write_reals(function: str, keys: str, size: int, evaluations: int, low=-2) -> list[Step]:
    return write_spec(function, format_reals(size, low), evaluations, f"{COST}\n{keys}")


def write_objectives(count: int, population: int, evaluations: int) -> list[Step]:
    objectives = ", ".join(f'f{index} = "min"' for index in range(count))
    keys = f"objectives = {{ {objectives} }}\npopulation = {population}"
    return write_spec("measure_distances", format_reals(12), evaluations, keys)


def write_archive(bin_count: int, size: int, evaluations: int) -> list[Step]:
    descriptors = f"speed = [-1, 1, {bin_count}], lift = [-1, 1, {bin_count}]"
    keys = f'algorithm = {{ name = "MAPElites", descriptors = {{ {descriptors} }} }}'
    return write_reals("describe_gait", keys, size, evaluations)


def write_command(file_count: int, evaluations: int) -> list[Step]:
    case_directory = SPEC.parent / "case"
    case_directory.mkdir(parents=True)
    for index in range(file_count):
        (case_directory / f"mesh{index}.txt").write_text("0.125 0.25\n" * 500)
    (case_directory / "input.txt").write_text("drag = {{0:.4f}}\n")
    command = 'command = ["cat", "input.txt"], folder = "case", templates = ["input.txt"]'
    fitness = f"{{ {command}, patterns = '^drag = (\\S+)', keep_best = 3 }}"
    return write_spec(fitness, format_reals(3), evaluations, f'{COST}\nalgorithm = "DE"')


def write_priors(group_count: int, row_count: int, keys: str, evaluations: int = 0) -> list[Step]:
    keys = f'{COST}\nprior_evaluations = "earlier.csv"\n{keys}'
    steps = write_spec("score_settings", format_settings(group_count), evaluations, keys)
    rng = np.random.default_rng(row_count)
    columns = {}
    for index in range(group_count):
        columns[f"kind{index}"] = rng.choice(["a", "bb", "ccc"], row_count)
        columns[f"rate{index}"] = rng.uniform(0.01, 9, row_count)
        columns[f"depth{index}"] = rng.choice([1, 2, 4, 8], row_count)
    table = pd.DataFrame(columns)
    table["cost"] = [model.score_settings(row) for row in table.to_dict("records")]
    table["minutes"] = rng.uniform(1, 9, row_count)
    table.to_csv(SPEC.parent / "earlier.csv", index=False)
    return steps


def write_stored_run(group_count: int, row_count: int) -> list[Step]:
    """Fill the store with prior evaluations, because it omits inexpensive ones."""
    write_priors(group_count, row_count, 'algorithm = "GA"\npopulation = 20\ngenerations = 3')
    return [RUN._replace(python=partial(run_spec, store="python.db")), *TABLE_STEPS]


def write_knapsack(item_count: int) -> list[Step]:
    values, weights = np.random.default_rng(item_count).integers(1, 1000, (2, item_count))
    capacity = weights.sum() // 3
    np.savetxt("items.txt", [(item_count, capacity), *zip(values, weights, strict=True)], "%d")

    def solve(_):
        problem = sk.Knapsack(values, weights, capacity)
        str(sk.maximize(problem, problem.space, evaluations=20_000, seed=1))

    return [Step("run", solve, "solve knapsack items.txt --evaluations 20000 --seed 1")]


def write_multiknapsack(item_count: int, constraint_count: int) -> list[Step]:
    rows = np.random.default_rng(item_count).integers(1, 1000, (1 + constraint_count, item_count))
    numbers = np.r_[1, item_count, constraint_count, 0, rows.ravel(), rows[1:].sum(axis=1) // 3]
    np.savetxt("items.txt", numbers, "%d")
    return [Step("run", command="solve mknap items.txt --evaluations 5000 --seed 1")]


def write_tour(city_count: int) -> list[Step]:
    points = np.random.default_rng(city_count).integers(0, 100_000, (city_count, 2))
    header = f"TYPE: TSP\nDIMENSION: {city_count}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION"
    rows = np.c_[1 : city_count + 1, points]
    np.savetxt("cities.tsp", rows, "%d", header=header, comments="")
    distances = np.linalg.norm(points[:, None] - points, axis=2).round()

    def solve(_):
        problem = sk.Tours(distances)
        str(sk.minimize(problem, problem.space, generations=10, seed=1))

    return [Step("run", solve, "solve tsp cities.tsp --generations 10 --seed 1")]


def write_table(feature: str, row_count: int, category_count: int = 0) -> list[Step]:
    rng = np.random.default_rng(row_count)
    x = pd.DataFrame(rng.uniform(1, 4, (row_count, 3)), columns=["force", "area", "span"])
    y = x.force / x.area * rng.normal(1, 0.02, row_count)
    estimator, flags = sk.SymbolicRegressor(), ""
    if feature == "categories":
        codes = rng.integers(category_count, size=row_count)
        x["alloy"], y = [f"alloy {code}" for code in codes], y * (1 + codes % 7)
    elif feature == "units":
        estimator.set_params(input_units=["N", "m**2", "m"], target_unit="Pa")
        flags = "--unit force=N --unit area=m^2 --unit span=m --unit y=Pa"
    else:
        y = np.where(4 * y + rng.logistic(size=row_count) > 4, "cracks", "holds")
        estimator, flags = sk.SymbolicClassifier(), "--loss log_loss"
    x.assign(y=y).to_csv("table.csv", index=False)
    estimator.set_params(generations=10, random_state=1)
    flags += " --target y --holdout 0 --generations 10 --seed 1 --model model.json"
    return [
        Step("fit", lambda _: estimator.fit(x, y), f"fit table.csv {flags}"),
        Step("predict", lambda fitted: fitted.predict(x), "predict model.json table.csv"),
    ]


def prepare_adapter(search: Callable[..., object], *size: int) -> list[Step]:
    return [Step("run", lambda _: search(*size))]


# Each feature has the function that prepares it, and its last arguments for the two sizes.
CASES: dict[str, tuple[Callable[..., list[Step]], tuple, tuple]] = {
    "surrogate": (partial(write_settings, False), (1, 30), (10, 150)),
    "conditional": (partial(write_settings, True), (2, 30), (40, 100)),
    "grid": (write_grid, (3,), (40,)),
    "early stopping": (write_early_stopping, (1, 8), (5, 40)),
    "bits": (partial(write_vector, 'type = "bits"'), (30, 1000), (3000, 15_000)),
    "categories": (
        partial(write_vector, 'type = "categories", values = ["A", "C", "G", "T"]'),
        (15, 1000),
        (1500, 15_000),
    ),
    "integers": (
        partial(write_vector, 'type = "integers", low = 0, high = 30'),
        (8, 1500),
        (700, 15_000),
    ),
    "permutation": (partial(write_vector, 'type = "permutation"'), (15, 1000), (1500, 15_000)),
    "subset": (write_subset, (40, 5, 1000), (20_000, 300, 15_000)),
    "evolution strategy": (
        partial(write_reals, "score_reals", 'algorithm = "EvolutionStrategy"'),
        (20, 500),
        (150_000, 300),
    ),
    "noisy": (partial(write_reals, "score_noisily", "noisy = true"), (3, 60), (250, 15_000)),
    "limits": (
        partial(write_reals, "design_truss", "constraints = { stress = { max = 1 } }", low=0.1),
        (4, 40),
        (350, 15_000),
    ),
    "equalities": (
        partial(write_reals, "balance_flows", "constraints.balance = { min = 0.999, max = 1.001 }"),
        (4, 40),
        (48, 300),
    ),
    "many objectives": (write_objectives, (4, 30, 600), (8, 1000, 10_000)),
    "quality-diversity": (write_archive, (8, 4, 1000), (300, 60, 30_000)),
    "command": (write_command, (2, 20), (100, 100)),
    "prior evaluations": (
        partial(write_priors, keys="", evaluations=10),
        (1, 50),
        (4, 20_000),
    ),
    "stored run": (write_stored_run, (1, 100), (6, 30_000)),
    "ask and tell": (partial(prepare_adapter, adapters.ask_and_tell), (3, 30), (250, 5000)),
    "SearchCV": (partial(prepare_adapter, adapters.search_with_sklearn), (15,), (120,)),
    "OptunaSampler": (partial(prepare_adapter, adapters.search_with_optuna), (2, 20), (25, 120)),
    "TuneSearcher": (partial(prepare_adapter, adapters.search_with_tune), (2, 20), (25, 120)),
    "knapsack": (write_knapsack, (30,), (100_000,)),
    "mknap": (write_multiknapsack, (30, 3), (2000, 40)),
    "tsp": (write_tour, (25,), (3000,)),
    "fit categories": (partial(write_table, "categories"), (60, 3), (100_000, 40)),
    "fit units": (partial(write_table, "units"), (60,), (100_000,)),
    "fit classes": (partial(write_table, "classes"), (60,), (100_000,)),
}
