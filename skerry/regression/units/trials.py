"""The schedule of short searches, each with its own prefactor, groups and subset of functions.

With few groups, transcendental functions approximate a smooth law so well that they displace it at
every size. Independent short searches over subsets of the functions find it more often than one
long search.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.units.buckingham import GroupSystem
from skerry.regression.units.monomials import Coordinates

TRIAL_GENERATIONS = 36
TRIAL_SECONDS = 0.25
MAX_TRIAL_COUNT = 8
"""In one stage. With a larger budget, the trials get longer."""
CONTINUATION_SHARE = 0.25
"""The fraction of a stage's budget for which the best search so far continues."""
_MANY_GROUP_COUNT = 4
"""With so many, groups hardly simplify a law, and they hide the differences between columns."""
MAX_REDUNDANT_GROUP_COUNT = 12
"""With more, a trial always has the groups of one basis."""


class Trial(NamedTuple):
    """The settings of a search for `target = prefactor * f(groups)**outer_power`.

    Attributes:
        coordinates: None for the search over the columns themselves.
    """

    coordinates: Coordinates | None
    function_set: FunctionSet
    outer_power: float = 1.0


class _ScheduleEntry(NamedTuple):
    system_rank: int
    has_redundant_groups: bool
    family: Literal["all", "algebraic", "aperiodic", "periodic"]
    outer_power: float


# Each repetition of the schedule starts from the next system.
_SCHEDULE = (
    _ScheduleEntry(0, False, "all", 1.0),
    _ScheduleEntry(0, True, "algebraic", 1.0),
    _ScheduleEntry(0, False, "aperiodic", -1.0),
    _ScheduleEntry(0, False, "periodic", 0.5),
    _ScheduleEntry(1, True, "aperiodic", 1.0),
    _ScheduleEntry(1, True, "all", -1.0),
    _ScheduleEntry(1, False, "periodic", 1.0),
    _ScheduleEntry(0, True, "algebraic", -0.5),
    _ScheduleEntry(2, True, "algebraic", 1.0),
    _ScheduleEntry(0, True, "all", 1.0),
    _ScheduleEntry(1, True, "all", 0.5),
    _ScheduleEntry(2, False, "aperiodic", 1.0),
)


def divide_budget(options: Mapping[str, Any]) -> list[float]:
    """Return the fraction of a stage at which each search ends. The last of several continues."""
    capacity = min(
        options.get("generations", math.inf) / TRIAL_GENERATIONS,
        options.get("seconds", math.inf) / TRIAL_SECONDS,
    )
    trial_count = min(round(capacity * (1 - CONTINUATION_SHARE)), MAX_TRIAL_COUNT)
    if trial_count < 2:
        return [1.0]
    share = (1 - CONTINUATION_SHARE) / trial_count
    return [share * count for count in range(1, trial_count + 1)] + [1.0]


def should_search_columns(index: int, systems: Sequence[GroupSystem], may_need_units: bool) -> bool:
    """Return whether the search at `index` is the one over the columns, in place of a trial."""
    if not any(system.groups for system in systems):
        return True
    if len(systems[0].groups) >= _MANY_GROUP_COUNT:
        return index % 2 == 1
    return index % 4 == 1 if may_need_units else index == 3


def plan_trial(index: int, systems: Sequence[GroupSystem], function_set: FunctionSet) -> Trial:
    """Return the trial at `index` of the repeating schedule."""
    repetition, position = divmod(index, len(_SCHEDULE))
    rank, has_redundant_groups, family, outer_power = _SCHEDULE[position]
    system = systems[(rank + repetition) % len(systems)]
    groups = system.groups
    max_count = MAX_REDUNDANT_GROUP_COUNT if has_redundant_groups else 2  # a group and its inverse
    if len(system.redundant_groups) <= max_count:
        groups = system.redundant_groups
    opcodes = tuple(item for item in function_set.builtin_opcodes if _is_in_family(item, family))
    subset = replace(function_set, builtin_opcodes=opcodes) if opcodes else function_set
    return Trial(Coordinates(system.prefactor, groups), subset, outer_power)


def _is_in_family(opcode: int, family: str) -> bool:
    function = BUILTIN_FUNCTIONS[opcode]
    if function.unit_rule != "dimensionless" or family == "all":
        return True
    return family == ("periodic" if function.is_periodic else "aperiodic")
