"""The fitness of an expression tree: its error on a table, after optimizing its constants."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skerry.regression.search.builtin_losses import BuiltinLoss
from skerry.regression.search.chunks import BUFFER_BYTES, CHUNK_ROWS, split_into_chunks
from skerry.regression.search.constant_optimization import (
    Workspace,
    allocate_workspace,
    find_free_leaves,
    fit_linear_scaling,
    is_bounded,
    optimize_constants,
)
from skerry.regression.search.linear_scaling import NO_SCALING
from skerry.regression.search.loss_functions import LOGISTIC, KernelLoss
from skerry.regression.search.losses import CustomLoss, Loss, has_classes
from skerry.regression.search.opcodes import COS, SIN
from skerry.regression.search.simd import allocate_aligned, get_address
from skerry.regression.search.space import ExpressionSpace
from skerry.regression.search.user_functions import UserFunctionTable, get_function_table
from skerry.shared.jit import kernel, require_compiler
from skerry.shared.population import Array
from skerry.shared.problem import Problem

MIN_RELATIVE_ERROR = 1e-12
"""The fraction of the target's variance that float32 cannot distinguish from zero."""
_MIN_POSITIVE_ERROR = 1e-300
"""Errors are compared by their logarithms, and a loss can be exactly zero near the target."""
REWEIGHTING_COUNT = 3
"""The iterations of iteratively reweighted least squares, for a custom loss."""
MIN_SAMPLED_CLASS_ROWS = 24
"""A sample of rows is enlarged until it is expected to hold this many of the rarer class."""
TRIGONOMETRIC_PENALTY = 0.01
"""The relative increase in error per sine or cosine, on a large table."""


@dataclass(frozen=True)
class ConstantOptimizerConfig:
    """The budget of constant optimization. Tests and benchmarks vary it to isolate the optimizer.

    Every tree is optimized on a sample of the rows. It is then optimized on all rows if its error
    approaches the threshold in its tuning hint; see `space.py`.

    Attributes:
        sample_chunk_count: The size of the sample. A table with fewer than twice as many full
            chunks is not sampled, and is optimized once, for `sample_step_count` steps.
        sample_step_count: The maximum number of Levenberg-Marquardt steps on the sample.
        full_step_count: The maximum number of steps on all rows.
    """

    sample_chunk_count: int = 2
    sample_step_count: int = 5
    full_step_count: int = 3


class _KernelData(NamedTuple):
    """The table in the interpreter's layout. n is the row count, padded to full chunks.

    Attributes:
        chunks: (n_chunks, 1 + n_columns, CHUNK_ROWS) float32.
        targets: (n,) float32, standardized unless they are classes.
        row_weights: (1, n) float32, with a mean of 1 on the table's rows and 0 on the padding.
        loss: None for the squared error, and for a custom loss.
    """

    chunks: Array
    targets: Array
    row_weights: Array
    loss: KernelLoss | None
    sample_chunk_count: int
    workspace: Workspace


@dataclass
class RegressionProblem(Problem):
    """The fraction of the target's variance that a tree leaves unexplained, or its mean `loss`.

    A built-in loss is measured on the standardized target. Evaluation is Lamarckian: it writes
    the optimized constants into the genomes.

    Attributes:
        inputs: (n_rows, n_columns), scaled to magnitudes near 1. The rows must be in random order.
        target: (n_rows,).
        weights: (n_rows,) the weight of each row.
        domain: (1 + n_columns, 2), the bounds of each column, within which a tree must be finite.
        loss: None for the squared error.
        fits_intercept: If False, the squared error's linear scaling has only a slope.
    """

    space: ExpressionSpace
    inputs: Array
    target: Array
    weights: Array
    domain: Array
    loss: Loss | None = None
    optimizer_config: ConstantOptimizerConfig = ConstantOptimizerConfig()
    fits_intercept: bool = True
    maximize = False

    def __post_init__(self) -> None:
        require_compiler("Symbolic regression")

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached properties, whose addresses and alignment hold only in this process."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @functools.cached_property
    def user_function_table(self) -> UserFunctionTable:
        return get_function_table(self.space.user_functions)

    @functools.cached_property
    def exact_error(self) -> float:
        """The error of a tree that is exact within float32 precision, or separates the classes."""
        if self.loss is None:
            return MIN_RELATIVE_ERROR
        _, target_std = self._target_mean_and_std
        weights = self.weights / self.weights.sum()
        residual = target_std * MIN_RELATIVE_ERROR**0.5
        error = self.loss.compute_min_error(self.target, weights, residual)
        error = error / target_std if isinstance(self.loss, BuiltinLoss) else error
        return max(error, _MIN_POSITIVE_ERROR)

    @functools.cached_property
    def _target_mean_and_std(self) -> tuple[float, float]:
        if has_classes(self.loss):
            return 0.0, 1.0  # the classes stay 0 and 1
        mean = np.average(self.target, weights=self.weights) * self.fits_intercept
        scale = np.abs(self.target - mean).max() or 1.0  # keeps the squares from overflowing
        variance = np.average(((self.target - mean) / scale) ** 2, weights=self.weights)
        return mean, scale * (np.sqrt(variance) or 1.0)

    @functools.cached_property
    def _kernel_data(self) -> _KernelData:
        chunks = split_into_chunks(self.inputs)
        row_count, padded_count = len(self.target), len(chunks) * CHUNK_ROWS
        target_mean, target_std = self._target_mean_and_std
        targets = allocate_aligned(padded_count)
        targets[:row_count] = (self.target - target_mean) / target_std
        row_weights = allocate_aligned(1, padded_count)
        row_weights[0, :row_count] = self.weights / self.weights.mean()
        addresses = self.user_function_table.addresses
        workspace = allocate_workspace(
            self.domain, addresses, self.space.size, padded_count, self.fits_intercept
        )
        kernel_loss = None
        if isinstance(self.loss, BuiltinLoss):
            kernel_loss = self.loss.to_kernel_loss(target_std)
        return _KernelData(
            chunks=chunks,
            targets=targets,
            row_weights=row_weights,
            loss=kernel_loss,
            sample_chunk_count=self._count_sample_chunks(),
            workspace=workspace,
        )

    def _count_sample_chunks(self) -> int:
        chunk_count = self.optimizer_config.sample_chunk_count
        if not has_classes(self.loss):
            return chunk_count
        rare_fraction = max(min(self.target.mean(), 1 - self.target.mean()), 1 / len(self.target))
        return max(chunk_count, math.ceil(MIN_SAMPLED_CLASS_ROWS / rare_fraction / CHUNK_ROWS))

    def get_instance_data(self) -> None:
        """Return nothing, because a regression has no store."""

    def compute_fitness(self, genomes: Array, out: Array) -> None:
        if isinstance(self.loss, CustomLoss):
            self._minimize_custom_loss(genomes, self.loss, out)
        else:
            no_predictions = np.empty((0, 0), np.float32)
            self._run_kernel(genomes, self._kernel_data.row_weights, out, no_predictions)
        # On noisy data a sinusoid can approximate any curve, so each one must reduce the error by
        # a margin, which is larger for few rows.
        trigonometric_counts = np.empty(len(genomes))
        _count_trigonometric_nodes(genomes, trigonometric_counts)
        out *= 1 + trigonometric_counts * (TRIGONOMETRIC_PENALTY + 3 / len(self.target))
        if not has_classes(self.loss):  # below it, trees are ranked by their margin
            np.maximum(out, self.exact_error, out=out)

    def _minimize_custom_loss(self, genomes: Array, loss: CustomLoss, out: Array) -> None:
        """Optimize the constants by iteratively reweighted least squares."""
        row_count = len(self.target)
        target_mean, target_std = self._target_mean_and_std
        base_weights = self._kernel_data.row_weights
        row_weights = np.repeat(base_weights, len(genomes), axis=0)
        standardized = np.zeros(row_weights.shape, np.float32)
        # Clear the tuning hints: they are losses, which cannot be compared with a squared error.
        genomes["value"][:, -1] = 0
        for iteration in range(REWEIGHTING_COUNT + 1):
            self._run_kernel(genomes, row_weights, out, standardized)
            predictions = target_mean + target_std * standardized[:, :row_count].astype(np.float64)
            if iteration < REWEIGHTING_COUNT:
                irls_weights = loss.compute_irls_weights(self.target, predictions)
                row_weights[:, :row_count] = base_weights[:, :row_count] * irls_weights
        with np.errstate(all="ignore"):
            row_losses = loss.compute_excess_losses(self.target, predictions)
            losses = row_losses @ (self.weights / self.weights.sum())
        out[:] = np.where(np.isfinite(out) & np.isfinite(losses), losses, np.inf)

    def _run_kernel(
        self, genomes: Array, row_weights: Array, errors: Array, predictions: Array
    ) -> None:
        data, config = self._kernel_data, self.optimizer_config
        _fit_trees(
            genomes,
            data.chunks,
            len(self.target) // CHUNK_ROWS,
            data.targets,
            row_weights,
            data.loss,
            data.sample_chunk_count,
            config.sample_step_count,
            config.full_step_count,
            data.workspace,
            errors,
            predictions,
        )
        self.user_function_table.raise_pending_error()


@kernel
def _count_trigonometric_nodes(trees: Array, out: Array) -> None:
    """Fill `out`, (n,), with the counts for `trees`, (n, n_nodes) NODE_DTYPE."""
    for row in range(len(trees)):
        count = 0
        for node_index in range(trees[row, 0].length):
            count += SIN <= trees[row, node_index].op <= COS
        out[row] = count


@kernel
def _fit_trees(
    trees: Array,
    chunks: Array,
    full_chunk_count: int,
    targets: Array,
    row_weights: Array,
    loss: KernelLoss | None,
    sample_chunk_count: int,
    sample_step_count: int,
    full_step_count: int,
    workspace: Workspace,
    errors: Array,
    predictions: Array,
) -> None:
    """Optimize each tree's constants in place, and compute its mean loss.

    trees:       (n, n_nodes) NODE_DTYPE
    targets:     (n_rows,) float32
    row_weights: (n, n_rows) float32, or (1, n_rows) for all trees
    loss:        None for the squared error
    errors:      (n,) float64; infinite for an unbounded tree
    predictions: (n, n_rows) float32, or (0, 0) if they are not needed
    """
    is_sampling = 2 * sample_chunk_count <= full_chunk_count
    for row in range(len(trees)):
        tree = trees[row]
        y, w = get_address(targets), get_address(row_weights[row % len(row_weights)])
        errors[row] = np.inf
        if not is_bounded(tree, workspace):
            continue
        free_count = find_free_leaves(tree, workspace.node_tables)
        tuning_hint = tree[-1]
        scaling = NO_SCALING
        if is_sampling and (free_count or loss is not None) and sample_step_count:
            start = tuning_hint.op % (full_chunk_count - sample_chunk_count + 1)
            sample = chunks[start : start + sample_chunk_count]
            sample_y, sample_w = y + start * BUFFER_BYTES, w + start * BUFFER_BYTES
            scaling = fit_linear_scaling(
                tree, sample, sample_y, sample_w, loss, scaling, np.inf, workspace
            )
            scaling = optimize_constants(
                tree,
                free_count,
                sample,
                sample_y,
                sample_w,
                loss,
                scaling,
                sample_step_count,
                workspace,
            )
        max_error, step_count = np.inf, sample_step_count
        if is_sampling:
            # Fitting p parameters to a sample of m rows increases the error by a fraction of
            # about p / m, or the logistic loss by half as many nats.
            sampling_error = (free_count + 2) / (sample_chunk_count * CHUNK_ROWS)
            max_error, step_count = tuning_hint.value * (1 + sampling_error), full_step_count
            if loss is not None and loss.kind == LOGISTIC:
                max_error = tuning_hint.value + 0.5 * sampling_error
        scaling = fit_linear_scaling(tree, chunks, y, w, loss, scaling, max_error, workspace)
        if scaling.error < max_error:
            scaling = optimize_constants(
                tree, free_count, chunks, y, w, loss, scaling, step_count, workspace
            )
        errors[row] = scaling.error
        if len(predictions):
            # Recompute the outputs, which may be those of a rejected step.
            fit_linear_scaling(tree, chunks, y, w, loss, scaling, np.inf, workspace)
            for index in range(len(targets)):
                deviation = workspace.outputs[index] - scaling.output_mean
                predictions[row, index] = scaling.offset + scaling.slope * deviation
