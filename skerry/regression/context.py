"""The table and the settings that a search and its post-processing share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.shared.population import Array


@dataclass(frozen=True)
class SearchContext:
    """The rows to fit, the names of their columns, and the formulas that are allowed."""

    data: TrainingData
    input_names: Sequence[str]
    function_set: FunctionSet
    max_size: int

    def replace_columns(self, data: TrainingData) -> Self:
        """Return the context of a table with derived columns, whose names are never shown."""
        names = [f"x{column}" for column in range(len(data.columns))]
        return replace(self, data=data, input_names=names)

    def predict_rows(self, candidate: CandidateFormula, data: TrainingData) -> Array:
        """Evaluate `candidate` on `data`, which has this context's columns."""
        return candidate.predict(data, self.input_names, self.function_set.user_functions_by_name)
