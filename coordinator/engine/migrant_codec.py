"""The messages that carry emigrants from one worker to another."""

import pickle

import numpy as np

from skerry.shared.population import OBJECTIVE, Population
from skerry.shared.spaces.base import Space


class MigrantCodec:
    """Sends plain arrays as bytes: pickling their dtypes and shapes takes several times longer."""

    def __init__(self, space: Space, objective_count: int) -> None:
        genomes = space.allocate_genomes(1)
        self._genome_dtype, self._genome_shape = genomes.dtype, genomes.shape[1:]
        self._score_width = OBJECTIVE + objective_count

    def encode_emigrants(self, generation: int, island_index: int, emigrants: object) -> bytes:
        if isinstance(emigrants, Population) and self._is_plain(emigrants.genomes):
            emigrants = (
                bytearray(emigrants.genomes.tobytes()),
                bytearray(emigrants.scores.tobytes()),
            )
        return pickle.dumps((generation, island_index, emigrants), pickle.HIGHEST_PROTOCOL)

    def decode_emigrants(self, message: bytes) -> tuple[int, int, object]:
        """Return the arguments of `encode_emigrants`."""
        generation, island_index, emigrants = pickle.loads(message)
        if isinstance(emigrants, tuple):
            scores = np.frombuffer(emigrants[1]).reshape(-1, self._score_width)
            genomes = np.frombuffer(emigrants[0], self._genome_dtype)
            emigrants = Population(genomes.reshape(len(scores), *self._genome_shape), scores)
        return generation, island_index, emigrants

    def _is_plain(self, genomes: object) -> bool:
        return (
            isinstance(genomes, np.ndarray)
            and genomes.dtype == self._genome_dtype
            and genomes.shape[1:] == self._genome_shape
            and not genomes.dtype.hasobject
        )
