"""Common random numbers: consecutive offspring whose fitness function gets the same `rng`."""

from typing import Self

from skerry.shared.random_streams import Stream


class GroupedStream(Stream):
    """A stream whose keys are equal within each aligned group of `group_size` offspring."""

    group_size: int

    @classmethod
    def from_stream(cls, stream: Stream, group_size: int) -> Self:
        grouped = cls(*stream)
        grouped.group_size = group_size
        return grouped

    def advance(self, count: int) -> Stream:
        return self.from_stream(super().advance(count), self.group_size)

    def derive_key(self, purpose: int) -> int:
        return super().derive_key(purpose) - self.offspring_index % self.group_size
