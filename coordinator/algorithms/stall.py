"""The count of generations without improvement, which several restart criteria use."""

from typing import NamedTuple

from skerry.shared.algorithm import StoredMemory


class StallCounter(NamedTuple):
    """An immutable counter. It is also the `TypedMemory` of strategies that need no other."""

    generation_count: int = 0
    """The number of consecutive generations without improvement."""

    def record_generation(self, has_improved: bool) -> "StallCounter":
        return StallCounter(0 if has_improved else self.generation_count + 1)

    def has_reached(self, max_stall_generations: float) -> bool:
        return self.generation_count >= max_stall_generations

    def to_stored(self) -> StoredMemory:
        return {"idle": self.generation_count}

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "StallCounter":
        return cls(stored["idle"])
