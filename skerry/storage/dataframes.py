"""Conversion of stored evaluations and populations to pandas DataFrames."""

import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd

from skerry.coordinator.engine.fidelity_budget import are_pruned
from skerry.coordinator.selection.non_dominated import are_non_dominated
from skerry.coordinator.selection.ranking import are_feasible
from skerry.results.decoding import decode_fitness, get_fidelity, list_parameter_names
from skerry.results.solutions import FinalPopulation
from skerry.results.tables import join_columns, tabulate_extras, tabulate_genomes
from skerry.shared.fidelity import PRUNED_STATUS_NAME
from skerry.shared.population import OBJECTIVE, STATUS, STATUS_NAMES, Array
from skerry.shared.spaces.fidelity_space import get_fidelities
from skerry.shared.tasks import PRIOR_WORKER
from skerry.storage import format_v1
from skerry.storage.database import Database
from skerry.storage.distributions import DistributionReader
from skerry.storage.genome_columns import tabulate_stored_genomes
from skerry.storage.reader import StoredRun
from skerry.storage.space_codec import StoredSpaceDecoder
from skerry.storage.table_writer import CHOICES_ATTRIBUTE


def read_evaluation_rows(database: Database) -> pd.DataFrame:
    """Read `format_v1.EXPORT_COLUMNS` of every evaluation, without decoding them."""
    names = format_v1.EXPORT_COLUMNS
    rows = database.read_evaluations(", ".join(names))
    cells = np.fromiter(itertools.chain.from_iterable(rows), object).reshape(-1, len(names))
    for row, genome in DistributionReader(database).rebuild_genomes(len(cells)).items():
        cells[row, names.index("genome")] = genome
    table = pd.DataFrame(cells, columns=names, dtype=object)
    # The other columns are decoded later, so inferring their types would be wasted.
    inferred_names = table.columns.difference(["genome", "score", "extras"])
    return table.assign(**{name: table[name].infer_objects() for name in inferred_names})


def build_evaluation_table(
    rows: pd.DataFrame,
    run: StoredRun,
    other_fitness: Array | None = None,
    keeps_arrays: bool = False,
) -> pd.DataFrame:
    """Decode `rows`, from `read_evaluation_rows`, to the columns that `export` documents.

    `other_fitness` is (m, objective_count) feasible values that can dominate a row.
    See `tabulate_genomes` for `keeps_arrays`.
    """
    objective_names = list(run.objective_spec.objectives)
    score_shape = (len(rows), OBJECTIVE + len(objective_names))
    scores = np.frombuffer(b"".join(rows["score"].tolist())).reshape(score_shape)
    fitness = pd.DataFrame(decode_fitness(scores, run.objective_spec), columns=objective_names)

    metadata = rows.drop(columns=["slot", "genome", "score", "extras"])
    metadata.insert(0, "status", pd.array(STATUS_NAMES, "str").take(scores[:, STATUS].astype(int)))
    is_candidate = are_feasible(scores)
    # A row whose genome was deleted to save space has missing values.
    stored_rows = np.flatnonzero(rows["genome"].notna())
    empty = run.decoder.empty_genomes
    genes = np.frombuffer(b"".join(rows["genome"].iloc[stored_rows].tolist()), empty.dtype)
    genes = genes.reshape(-1, empty.shape[1])
    if fidelity := get_fidelity(run.decoder):
        pruned_rows = stored_rows[are_pruned(genes, scores[stored_rows], fidelity)]
        metadata.loc[pruned_rows, "status"] = PRUNED_STATUS_NAME
        is_candidate[pruned_rows] = False
        metadata.insert(1, "fidelity", pd.Series(get_fidelities(genes, fidelity), stored_rows))
    if run.objective_spec.is_multi_objective:
        is_on_front = _find_front(fitness.to_numpy(), is_candidate, run, other_fitness)
        metadata.insert(0, "pareto", is_on_front)
    if run.has_constraints:
        metadata.insert(0, "feasible", are_feasible(scores))
    metadata["finished"] = pd.to_datetime(rows["finished"].astype(float), unit="s", utc=True)
    if (is_prior := rows["worker"] == PRIOR_WORKER).any():
        metadata["prior"] = is_prior

    genomes = tabulate_stored_genomes(genes, run.decoder, keeps_arrays)
    genomes = genomes.set_axis(stored_rows).reindex(rows.index)
    extras = tabulate_extras(rows["extras"])
    return _join_columns([genomes, fitness, metadata, extras], run.decoder)


def build_population_table(
    population: FinalPopulation, run: StoredRun, other_fitness: Array | None = None
) -> pd.DataFrame:
    """Tabulate the genome, island, objectives, feasibility and dominance of each individual."""
    fitness_columns = population.fitness.reshape(len(population), -1).T
    columns = {"island": population.islands}
    columns.update(zip(run.objective_spec.objectives, fitness_columns, strict=True))
    if run.has_constraints:
        columns["feasible"] = population.feasible
    if run.objective_spec.is_multi_objective:
        columns["pareto"] = _find_front(population.fitness, population.feasible, run, other_fitness)
    genomes = tabulate_genomes(population.genomes, list_parameter_names(run.decoder))
    return _join_columns([genomes, pd.DataFrame(columns)], run.decoder)


def _find_front(
    fitness: Array, is_feasible: Array, run: StoredRun, other_fitness: Array | None
) -> Array:
    """Return an (n,) mask of the feasible rows that no feasible row dominates."""
    candidates = fitness[is_feasible]
    rivals = candidates if other_fitness is None else np.vstack([candidates, other_fitness])
    is_on_front = np.zeros(len(fitness), bool)
    if len(candidates):
        is_non_dominated = are_non_dominated(rivals * run.objective_spec.signs)
        is_on_front[is_feasible] = is_non_dominated[: len(candidates)]
    return is_on_front


def _join_columns(tables: Iterable[pd.DataFrame], decoder: StoredSpaceDecoder) -> pd.DataFrame:
    joined = join_columns(tables)
    if decoder.choices:
        joined.attrs[CHOICES_ATTRIBUTE] = decoder.choices
    return joined
