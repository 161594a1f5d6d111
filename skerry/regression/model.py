"""A fitted model: a Pareto front of formulas, with one of them selected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skerry.regression.formula import Formula, UserFunctions
from skerry.shared.errors import InputError
from skerry.shared.validation import format_value

# Users' pickles contain the import path of Model and these keys, which must not change.
_PICKLE_KEYS = {"front": "front", "size": "size", "user_functions": "own"}


@dataclass(frozen=True)
class Model:
    """The formulas that a fit found.

    Attributes:
        front: The formulas in ascending order of size. Each has a lower loss than the one before.
        size: The size of the selected formula.
        user_functions: The user-defined functions that the formulas may call, by name.
    """

    front: Sequence[Formula]
    size: int
    user_functions: UserFunctions

    def get_formula(self, size: int | None = None) -> Formula:
        """Return one formula of the front.

        Args:
            size: The maximum size. By default, that of the selected formula.

        Returns:
            The formula with the lowest loss among those no larger than `size`.

        Raises:
            InputError: `size` is not an integer, or is below the size of every formula.
        """
        max_size = self.size if size is None else size
        min_size = self.front[0].size
        if not hasattr(max_size, "__index__") or max_size < min_size:
            raise InputError(
                f"size: expected an integer of at least {min_size}, got {format_value(max_size)}"
            )
        return [formula for formula in self.front if formula.size <= max_size][-1]

    def __getstate__(self) -> dict[str, object]:
        return {key: getattr(self, field) for field, key in _PICKLE_KEYS.items()}

    def __setstate__(self, state: Mapping[str, object]) -> None:
        vars(self).update({field: state[key] for field, key in _PICKLE_KEYS.items()})
