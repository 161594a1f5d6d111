"""The table of the values that each genome of a run with `fidelity` had at each fidelity."""

import json

import numpy as np
import pandas as pd

from skerry.coordinator.engine.record_buffer import RecordView
from skerry.coordinator.selection import ranking
from skerry.results import tables
from skerry.results.decoding import Decoder, list_parameter_names
from skerry.shared.fidelity import CURVE_KEY, Fidelity
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import OBJECTIVE


def tabulate_learning_curves(
    records: RecordView, decoder: Decoder, objective_spec: ObjectiveSpec, fidelity: Fidelity
) -> pd.DataFrame:
    """Implement `Result.get_learning_curves`. A later value replaces an earlier one."""
    points_by_genome: dict[bytes, dict[float, list[float]]] = {}
    genomes: dict[bytes, np.ndarray] = {}
    completed_keys = set()
    for record, _ in records.iterate_records():
        score = np.frombuffer(record.score)
        if not (record.genome and ranking.are_measured(score[None])[0]):
            continue
        genome = np.frombuffer(record.genome)
        key = genome[:-1].tobytes()
        genomes[key] = genome
        if genome[-1] == fidelity.high:
            completed_keys.add(key)
        last_point = [genome[-1], *(objective_spec.signs * score[OBJECTIVE:])]
        curve = json.loads(record.extras or "{}").get(CURVE_KEY) or [last_point]
        points_by_genome.setdefault(key, {}).update({point[0]: point for point in curve})

    curves = [[points[step] for step in sorted(points)] for points in points_by_genome.values()]
    indices = np.arange(len(curves)).repeat([len(curve) for curve in curves])
    names = list(objective_spec.objectives)
    values = np.array([point for curve in curves for point in curve]).reshape(-1, 1 + len(names))
    decoded = decoder.decode(np.array(list(genomes.values()))) if genomes else np.empty(0, object)
    parameters = tables.tabulate_genomes(decoded, list_parameter_names(decoder))
    metadata = {
        "fidelity": values[:, 0].astype(np.int64 if fidelity.is_integer else np.float64),
        "curve": indices,
        "pruned": np.array([key not in completed_keys for key in genomes], bool)[indices],
    }
    return tables.join_columns(
        [
            parameters.iloc[indices].reset_index(drop=True),
            pd.DataFrame(values[:, 1:], columns=names),
            pd.DataFrame(metadata),
        ]
    )
