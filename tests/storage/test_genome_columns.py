import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.results.tables import tabulate_extras, tabulate_genomes
from skerry.shared.spaces.mixed import MixedSpace
from skerry.storage.genome_columns import tabulate_stored_genomes
from skerry.storage.space_codec import StoredSpaceDecoder

SPACE = MixedSpace(
    {
        "model": sk.Choice("tree", "svm", "linear"),
        "rate": sk.Real(1e-30, 1e30, log=True),
        "decay": sk.Real(1e-4, 1, log=True, active_if={"model": "svm"}),
        "offset": sk.Real(-1, 1),
        "fraction": sk.Real(0, 1, step=0.1),
        "depth": sk.Integer(1, 1000, log=True, active_if={"model": "tree"}),
        "mixed": sk.Choice(1, 1.0, True, None, "text", [1, 2]),
        "flag": sk.Choice([False, True], active_if={"model": "linear"}),
        "size": sk.Ordinal(8, 16, 32),
        "weights": sk.Reals(0, 1, 2),
        "order": sk.Permutation(3),
    }
)


@pytest.mark.parametrize("row_count", [0, 1, 3, 5000])
def test_tabulate_stored_genomes_equals_table_of_decoded_genomes(row_count):
    genomes = np.random.default_rng(0).uniform(SPACE.low, SPACE.high, (row_count, SPACE.size))
    genomes[1:2], genomes[2:3] = SPACE.low, SPACE.high
    decoder = StoredSpaceDecoder(SPACE.describe())
    expected = tabulate_genomes(decoder.decode(genomes), list(SPACE.parameters))
    table = tabulate_stored_genomes(genomes, decoder)
    pd.testing.assert_frame_equal(table, expected, check_exact=True)


def test_tabulate_extras_accepts_lone_surrogate_and_missing_keys():
    texts = pd.Series([r'{"note": ["\ud800"], "count": 1}', None, '{"count": NaN}'], dtype=object)
    table = tabulate_extras(texts)
    assert table.note[0] == ["\ud800"]
    assert table.isna().to_numpy().tolist() == [[False, False], [True, True], [True, True]]
