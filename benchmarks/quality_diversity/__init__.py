"""`MAPElites` against pyribs' CMA-MAE, whose runs are recorded in peer_runs.json."""
