"""The names in store format 1: SQL schema, and the keys of metadata, checkpoints and metrics.

Existing stores hold every string and every `TypedDict` key of this module, so none may change.
The service reads stores without loading the engine, so this module must not import it.
"""

import ast
import re
from typing import Any, Final, NotRequired, TypedDict

from skerry.shared.file_types import STORE_APPLICATION_ID

FORMAT_VERSION = 1
"""Every later release must open each format. A change needs a new number, and a migration."""

SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE checkpoints (name TEXT, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (name, part));
CREATE TABLE evaluations (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL,
    island INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    genome BLOB,
    score BLOB NOT NULL,
    cause TEXT,
    extras TEXT,
    seconds REAL,
    worker TEXT NOT NULL,
    finished REAL NOT NULL
);
PRAGMA application_id = {STORE_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

DISTRIBUTIONS_SCHEMA = """
CREATE TABLE IF NOT EXISTS distributions (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    permanent INTEGER NOT NULL,
    data BLOB NOT NULL
)
"""
"""An optional table, for the rows of lazy genomes."""

# Columns of the table "evaluations".
RECORD_COLUMNS = "key, island, generation, slot, genome, score, cause, extras, seconds, worker"
"""The SELECT list for `decode_evaluation`."""
INSERT_COLUMNS = (*RECORD_COLUMNS.split(", "), "finished")
EXPORT_COLUMNS = tuple(column for column in INSERT_COLUMNS if column != "key")

# Metadata keys: the names in the table "facts".
IDENTITY_KEY: Final = "identity"
"""The configuration that must be equal on resume."""
FIDELITY_KEY: Final = "fidelity"
"""An optional entry of `IDENTITY_KEY`: `[low, high]`. Each genome then ends with its fidelity."""
DESCRIPTORS_KEY: Final = "descriptors"
"""An optional entry of `IDENTITY_KEY`: `[name, low, high, bin_count]` for each descriptor."""
FINGERPRINT_KEY: Final = "fingerprint"
"""A `StoredFingerprint`."""
SOURCE_DIGEST_KEY: Final = "code"
"""The digest that version 0.1.0 stored instead of `FINGERPRINT_KEY`."""
BASE_SPACE_KEY: Final = "base_space"
"""The description of a subclassed space in terms of built-in classes."""
VERSIONS_KEY: Final = "versions"
"""The versions of Python and of the packages that affect reproducibility."""
CONCURRENCY_KEY: Final = "concurrency"
"""The concurrency of the latest call. Version 0.1.0 did not write it, and planned for 1."""
LAUNCH_KEY: Final = "launch"
"""The command line that `skerry resume` repeats."""
REJECTION_SCALE_KEY: Final = "rejection_scale"
"""The unit of the stored violations of constraints functions."""
RANDOM_FROM_KEY: Final = "random_from"
"""The generation from which the fitness was treated as random, if a check found that it is."""
TRUSTED_AFTER_KEY: Final = "trusted_after"
"""The number of evaluations at the last use of `accept_changes`."""
UNFINISHED_CALLS_KEY: Final = "unfinished_calls"
"""The number of consecutive calls whose process ended without closing the store."""
VERIFIED_ROWS_KEY: Final = "verified_rows"
"""The number of rows from before a resume whose check has not finished."""
PROGRESS_KEY: Final = "progress"
"""A `StoredProgress`."""
DETAIL_KEY: Final = "detail"
"""A `StoredDetail`."""

# Names in the table "checkpoints".
RESUME_CHECKPOINT: Final = "resume"
"""The last state that an uninterrupted run would also have reached."""
LATEST_CHECKPOINT: Final = "latest"
"""The state in which the run stopped, possibly in the middle of a generation."""

# Arrays of a checkpoint's `.npz` archive.
HEADER_ARRAY: Final = "json"
"""A `CheckpointHeader` as UTF-8 JSON."""
HISTORY_ARRAY: Final = "history"
"""(n, 6) float64: generation, evaluations, and the best, mean, median and worst objective."""
PENDING_ARRAY: Final = "pending"
REUSED_FAILURES_ARRAY: Final = "reused_failures"

# Arrays of one island. In the archive, the island's index and a space precede each name.
GENOMES_ARRAY: Final = "genomes"
SCORES_ARRAY: Final = "scores"
BEST_GENOME_ARRAY: Final = "best"
ARCHIVE_GENOMES_ARRAY: Final = "archive genomes"
ARCHIVE_SCORES_ARRAY: Final = "archive scores"
RECENT_GENOMES_ARRAY: Final = "recent genomes"
RECENT_SCORES_ARRAY: Final = "recent scores"
LOG_GENOMES_ARRAY: Final = "log genomes"
LOG_SCORES_ARRAY: Final = "log scores"
LOG_EXTRAS_ARRAY: Final = "log extras"
"""The extra values of the rows that have any, by row index, as UTF-8 JSON."""
ELITES_PREFIX: Final = "elites "
"""It precedes each key of `EliteArchive.to_stored`."""
ALGORITHM_STATE_PREFIX: Final = "memory "
LAZY_SUFFIX: Final = " as samples"
"""It follows the name of an array that holds `LazyGenomes.to_bytes`."""

LEGACY_CMAES_KEY: Final = "legacy cmaes"
"""Metadata: the value of `Task.has_legacy_cmaes`. If it is absent, that is True."""

ORDERED_CHOICES_KEY: Final = "ordered choices"
"""Metadata: whether the search uses the order of a `Choice`. If it is absent, the search does."""

PRIOR_ROWS_KEY: Final = "prior rows"
"""An optional entry of `IDENTITY_KEY`: the number of prior evaluations, and their digest."""

# Entries of the list "constraints" in `IDENTITY_KEY`.
CONSTRAINTS_FUNCTION: Final = "function"
"""Stands for each constraints function, whose code is part of the fingerprint."""
_OUTPUT_CONSTRAINT = re.compile(r"Limit\(name=(.+), low=(\S+), high=(\S+)\)")


class StoredStatistics(TypedDict):
    """An island's statistics. Version 0.1.0 did not write the optional keys."""

    generation: int
    evaluations: int
    failed: list[int]
    """The number of failed evaluations, by status."""
    spread: tuple[int, float, float, float]
    """The count, mean, median and worst value of the feasible genomes."""
    score: list[float]
    found: int
    """The generation in which the best genome was found."""
    sample_count: NotRequired[int]
    standard_error: NotRequired[float | None]
    extras: str | None


class StoredIsland(TypedDict):
    """An island's scalar state."""

    failure: str | None
    issued: int
    """The next offspring index of an asynchronous run."""
    is_random: NotRequired[bool]
    constraint_element_counts: NotRequired[list[int]]
    consecutive_failures: NotRequired[int]
    recent_extras: NotRequired[list[str | None]]
    """The extra values of each row of `RECENT_GENOMES_ARRAY`."""
    descriptors: NotRequired[list[Any]]
    """As for `DESCRIPTORS_KEY`."""
    pruned_count: NotRequired[int]
    prepaid_cost: NotRequired[float]
    """With a fidelity, the part of `standing["evaluations"]` that is not yet used."""
    standing: StoredStatistics
    luckiest: list[float]
    """The best score that was observed, before any re-evaluation."""


class CheckpointHeader(TypedDict):
    """The part of a checkpoint that is not an array."""

    noted: int
    """The last generation that was recorded in the history."""
    reused: int
    """The number of cache hits."""
    recorded: int
    """The number of evaluations that the store held."""
    seconds: float
    stopped: str | None
    islands: list[StoredIsland]
    stride: int


class StoredProgress(TypedDict, total=False):
    """The value of `PROGRESS_KEY`. Only a running driver supplies the last three keys."""

    objective: str
    direction: str
    best: float | None
    median: float | None
    feasible: bool
    generations: int
    evaluations: int
    reused: int
    failures: int
    seconds: float
    seed: int
    concurrency: int
    stopped: str | None
    share: float | None
    """The completed fraction of the run."""
    workers: int
    utilisation: float | None


class StoredBest(TypedDict):
    """The best genome of a single-objective run. A text that does not apply is empty."""

    whole: str
    """The unabbreviated genome; empty if it is too large."""
    text: str
    extras: str
    infeasible: str
    samples: str
    genes: list[float] | None


class StoredFront(TypedDict):
    """The names of the objectives, and a column of values for each."""

    names: list[str]
    columns: list[list[float | None]]


class StoredHeatMap(TypedDict):
    """The best fitness by one or two descriptors, with a row for each bin of the second."""

    names: list[str]
    edges: list[list[float]]
    rows: list[list[float | None]]
    color_range: tuple[float, float]


class StoredArchive(TypedDict):
    """The elites of a run with descriptors."""

    elite_count: int
    cell_count: int
    qd_score: float | None
    baseline: float
    maps: list[StoredHeatMap]


class StoredSample(TypedDict):
    """The best fitness and the diversity of each island, at one generation."""

    generation: int
    best: list[float | None]
    diversity: list[float | None]


class StoredMigration(TypedDict):
    """The migration policy, and the latest migration."""

    every: int
    migrants: int
    generation: int
    routes: list[tuple[int, int, bool]]
    """The source island, the target island, and whether the target received a new best genome."""


class StoredWorker(TypedDict):
    name: str
    node: str
    utilisation: float


class StoredDetail(TypedDict, total=False):
    """The value of `DETAIL_KEY`. Only a running driver supplies the keys from `samples` on."""

    history: dict[str, list[float | None]]
    failure_counts: dict[str, int]
    failures: list[str]
    """Failure causes, latest first."""
    pruned: int
    """The number of pruned evaluations, if there are any."""
    best: StoredBest
    front: StoredFront
    archive: StoredArchive
    samples: list[StoredSample]
    stride: int
    """The minimum number of generations between new samples."""
    islands: int
    migration: StoredMigration | None
    workers: list[StoredWorker]
    workers_lost: int
    inherited_failures: list[bool]
    """Whether each entry of `failures` is from before the last resume."""


class StoredMetrics(TypedDict):
    """The metadata entries that the dashboard reads."""

    progress: StoredProgress
    detail: StoredDetail


class StoredInputFiles(TypedDict):
    directory: str
    """The run's working directory."""
    stamps: dict[str, tuple[int, int, str | None, bool]]
    """Each file's size, modification time in ns, digest, and whether it is a known input."""


class StoredFingerprint(TypedDict):
    """The value of `FINGERPRINT_KEY`: digests of user code and values by label, and input files."""

    python: str
    code: dict[str, str]
    values: dict[str, str]
    files: StoredInputFiles


def format_output_constraint(name: str, low: float, high: float) -> str:
    return f"Limit(name={name!r}, low={low!r}, high={high!r})"


def parse_output_constraint(text: str) -> tuple[str, float, float] | None:
    """Return the name and the bounds, or None if `text` stands for a constraints function."""
    match = _OUTPUT_CONSTRAINT.fullmatch(text)
    if match is None:
        return None
    return ast.literal_eval(match[1]), float(match[2]), float(match[3])
