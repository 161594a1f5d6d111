"""`SearchCV`: skerry's search behind scikit-learn's search interface.

`BaseSearchCV` does the cross-validation, the metadata routing and the refit. This module relies on
its private hooks `_run_search` and `_format_results`.
"""

import copy
import math
import numbers
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from skerry.integrations import require_package
from skerry.integrations.sklearn_space import EstimatorSpace
from skerry.integrations.trial_search import TrialSearch
from skerry.shared.errors import InputError
from skerry.shared.validation import error_context

with require_package("SearchCV", "scikit-learn"):
    from joblib import effective_n_jobs
    from sklearn.exceptions import FitFailedWarning
    from sklearn.model_selection._search import BaseSearchCV
    from sklearn.utils import Tags, check_random_state, get_tags
    from sklearn.utils._param_validation import Interval

_Output = dict[str, Any]
"""The scores and the times of one candidate on one split."""

_ALL_FITS_FAILED = re.compile(r"\s*All the \d+ fits failed")
_MIN_BATCH_COUNT = 4
"""The default concurrency leaves at least this many batches, from which the search can learn."""
_SINGLE_METRIC_NAME = "score"


class SearchCV(BaseSearchCV):  # type: ignore[misc]
    """Cross-validated search over an estimator's parameters, in place of `RandomizedSearchCV`.

    Each candidate is chosen from the scores of the earlier ones, and all use the same splits. After
    `fit`, it has the attributes and methods of `RandomizedSearchCV`, such as `cv_results_`,
    `best_params_`, `best_estimator_` and `predict`.

    Args:
        estimator: The estimator or pipeline.
        space: A dict by parameter name, or a list of alternative dicts. Each value is a parameter
            such as `Real`, which may have `active_if`; a list of choices; or a SciPy distribution.
        n_iter: The number of candidates. A smaller space is evaluated once.
        scoring: As for `RandomizedSearchCV`. Of several metrics, the search maximizes the one that
            `refit` names; if it names none, the search approximates the Pareto front of all.
        n_jobs: The number of fits that joblib runs in parallel.
        refit: As for `RandomizedSearchCV`.
        cv: As for `RandomizedSearchCV`.
        verbose: As for `RandomizedSearchCV`.
        pre_dispatch: As for `RandomizedSearchCV`.
        random_state: The seed of the search, or a `RandomState` that supplies it.
        error_score: The score of a failed fit in `cv_results_`, or "raise". The search treats its
            candidate as a failure.
        return_train_score: As for `RandomizedSearchCV`.
        concurrency: The number of candidates in each batch. The default keeps `n_jobs` busy. With
            this and `random_state` set, the result does not depend on `n_jobs`.
        algorithm: As for `Optimizer`.

    Example:
        >>> space = {"C": sk.Real(0.01, 100, log=True), "kernel": ["linear", "rbf"]}
        >>> search = sk.SearchCV(SVC(), space, n_iter=30, random_state=1).fit(X, y)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "space": [Mapping, list],
        "n_iter": [Interval(numbers.Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "concurrency": [Interval(numbers.Integral, 1, None, closed="left"), None],
        "algorithm": "no_validation",
    }

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, Any] | list[Mapping[str, Any]],
        *,
        n_iter: int = 50,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: int | np.random.RandomState | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        concurrency: int | None = None,
        algorithm: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.space = space
        self.n_iter = n_iter
        self.random_state = random_state
        self.concurrency = concurrency
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, and refit the best candidate if `refit` is set.

        Args:
            X: The samples.
            y: The targets, or None for an unsupervised estimator.
            **params: `groups` for the splitter, and keywords of the estimator's `fit`.

        Returns:
            This object.

        Raises:
            ValueError: If an argument or the space is invalid, or every fit fails.
        """
        if y is None and get_tags(self).target_tags.required:
            name = type(self.estimator).__name__
            raise InputError(f"y: {name} requires y to be passed, but the target y is None")
        super().fit(X, y, **params)
        return self

    def __sklearn_clone__(self) -> Self:
        # `clone` copies each entry separately, so `active_if` would lose the identity of a choice.
        cloned: Self = super().__sklearn_clone__()
        cloned.space = copy.deepcopy(self.space)
        return cloned

    def __sklearn_tags__(self) -> Tags:
        # The data goes to the estimator unchanged, so the search accepts exactly what it accepts.
        tags, estimator_tags = super().__sklearn_tags__(), copy.deepcopy(get_tags(self.estimator))
        tags.input_tags, tags.target_tags = estimator_tags.input_tags, estimator_tags.target_tags
        tags.transformer_tags = estimator_tags.transformer_tags
        return tags

    def _run_search(self, evaluate_candidates: Callable[..., dict[str, Any]]) -> None:
        with error_context("space"):
            space = EstimatorSpace(self.space)
        concurrency = self.concurrency or self._plan_concurrency()
        search = TrialSearch(
            space.parameters,
            {_SINGLE_METRIC_NAME: "max"},
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            evaluations=self.n_iter,
            concurrency=concurrency,
            algorithm=self.algorithm,
        )
        validation = _CrossValidation(evaluate_candidates, self.cv, self.error_score)
        while batch := _ask_batch(search, min(concurrency, self.n_iter - len(search.results))):
            outputs = validation.evaluate_batch(list(map(space.convert_genome, batch)))
            for trial_id, split_outputs in zip(list(search.pending), outputs, strict=True):
                fitness = self._compute_fitness(split_outputs)
                if fitness:
                    search.set_objectives(dict.fromkeys(fitness, "max"))
                search.tell(trial_id, fitness)
        validation.write_results(super()._format_results)

    def _format_results(
        self, candidates: object, split_count: int, outputs: list[_Output], *_: object
    ) -> dict[str, Any]:
        """Pass the outputs through. `_CrossValidation` formats them once, after the last batch."""
        return {"outputs": outputs, "split_count": split_count}

    def _plan_concurrency(self) -> int:
        split_count = getattr(self, "n_splits_", 1)  # older versions set it after the search
        concurrency: int = math.ceil(effective_n_jobs(self.n_jobs) / max(split_count, 1))
        return max(min(concurrency, self.n_iter // _MIN_BATCH_COUNT), 1)

    def _compute_fitness(self, outputs: list[_Output]) -> dict[str, float] | None:
        """Return the mean of each metric that is optimized, or None if a fit failed."""
        if not outputs or any(output["fit_error"] for output in outputs):
            return None
        scores = [output["test_scores"] for output in outputs]
        if not isinstance(scores[0], dict):
            return {_SINGLE_METRIC_NAME: float(np.mean(scores))}
        names = [self.refit] if self.refit in list(scores[0]) else list(scores[0])
        return {name: float(np.mean([score[name] for score in scores])) for name in names}


def _ask_batch(search: TrialSearch, max_count: int) -> list[dict[str, Any]]:
    """Return up to `max_count` genomes, whose trial IDs are consecutive integers."""
    first_id = len(search.results)
    for trial_id in range(first_id, first_id + max_count):
        if search.ask(trial_id) is None:
            break
    return list(search.pending.values())


class _CrossValidation:
    """Evaluates batches of candidates so that the results are those of a single batch.

    scikit-learn would draw new splits for each batch, and raise if all of a batch's fits failed.
    """

    def __init__(
        self, evaluate_candidates: Callable[..., dict[str, Any]], cv: Any, error_score: float | str
    ) -> None:
        self._evaluate_candidates = evaluate_candidates
        self._cv = _CachedSplitter(cv) if hasattr(cv, "split") else None
        self._error_score = error_score
        self._candidates: list[dict[str, object]] = []
        self._outputs: list[list[_Output]] = []
        """By candidate and split; empty for a candidate whose whole batch failed."""
        self._first_error: ValueError | None = None
        self._results: dict[str, Any] = {}

    def evaluate_batch(self, candidates: list[dict[str, object]]) -> list[list[_Output]]:
        """Return each candidate's outputs."""
        try:
            self._results = self._evaluate_candidates(candidates, self._cv)
        except ValueError as error:
            if self._error_score == "raise" or not _ALL_FITS_FAILED.match(str(error)):
                raise
            self._first_error = self._first_error or error
            outputs: list[list[_Output]] = [[] for _ in candidates]
        else:
            all_outputs, split_count = self._results["outputs"], self._results["split_count"]
            first = len(all_outputs) - len(candidates) * split_count
            starts = range(first, len(all_outputs), split_count)
            outputs = [all_outputs[start : start + split_count] for start in starts]
        self._candidates += candidates
        self._outputs += outputs
        return outputs

    def write_results(self, format_results: Callable[..., dict[str, Any]]) -> None:
        """Fill the dict that `fit` stores as `cv_results_`. Raise if every fit has failed."""
        if self._first_error:
            if not self._results:
                raise self._first_error
            warnings.warn(
                f"Every fit failed for {self._outputs.count([])} of {len(self._outputs)} "
                f"candidates, whose scores are set to {self._error_score}. The first error:\n"
                f"{self._first_error}",
                FitFailedWarning,
                stacklevel=2,
            )
        split_count = self._results.pop("split_count")
        failed = [self._create_failed_output(self._results.pop("outputs")[0])] * split_count
        outputs = [output for outputs in self._outputs for output in outputs or failed]
        self._results.update(format_results(self._candidates, split_count, outputs))

    def _create_failed_output(self, example: _Output) -> _Output:
        scores = example["test_scores"]
        is_multi_metric = isinstance(scores, dict)
        failed = dict.fromkeys(scores, self._error_score) if is_multi_metric else self._error_score
        unknown_times = {"fit_time": np.nan, "score_time": np.nan}
        return example | unknown_times | {key: failed for key in example if key.endswith("_scores")}


class _CachedSplitter:
    """Repeats the first splits of a splitter, which may shuffle differently on each call."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._splits: list[object] = []

    def split(self, *args: object, **kwargs: object) -> Iterator[object]:
        self._splits = self._splits or list(self._splitter.split(*args, **kwargs))
        return iter(self._splits)
