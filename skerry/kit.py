"""Types and helpers for implementing a custom algorithm."""

from skerry.coordinator.selection.ranking import best, worst
from skerry.shared.algorithm import AS_GIVEN, Proposal, State, Variation
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Population

__all__ = ["AS_GIVEN", "Population", "Proposal", "State", "Task", "Variation", "best", "worst"]
