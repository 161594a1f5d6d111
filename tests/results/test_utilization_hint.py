"""The summary's advice for a run whose workers were often idle."""

import time

import skerry as sk


def test_summary_suggests_asynchronous_when_utilization_is_low():
    def sleep_unevenly(genome):
        time.sleep(1.5 if genome[0] == 1 else 0.002)
        return genome[0]

    options = {"initial": [[1.0]], "population": 4, "generations": 0, "workers": 3}
    result = sk.minimize(sleep_unevenly, sk.Reals(0, 1, size=1), **options)
    assert ("asynchronous=True" in str(result)) == (result.utilisation < 0.75)
    assert result.utilisation < 1
