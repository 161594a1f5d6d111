"""The fitness function that spec.toml references. Replace it with your own model."""

from typing import Any

DENSITY = {"steel": 7.9, "aluminum": 2.7}
STRENGTH = {"steel": 350, "aluminum": 90}


def score(design: dict[str, Any]) -> dict[str, float]:
    """Evaluate `design`, which has a value for each parameter in [space].

    Return each objective and each constrained value. Other entries of the dict are stored with the
    result. If this function raises an exception, only that evaluation fails.
    """
    area = design["wall"] * (10 + design["ribs"])
    load = 900 / (design["wall"] * design["ribs"]) / STRENGTH[design["metal"]]
    return {"cost": area * DENSITY[design["metal"]] + design["ribs"] ** 2 / 4, "load": load}
