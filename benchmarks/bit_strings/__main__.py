"""Record the peers' runs again, in about five minutes: `python -m benchmarks.bit_strings`."""

from benchmarks.bit_strings.comparisons import record_peer_runs

record_peer_runs()
