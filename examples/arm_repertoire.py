"""Quality-diversity: the smoothest pose of a planar arm for each point that it can reach.

python examples/arm_repertoire.py
"""

import numpy as np

import skerry as sk

JOINT_COUNT = 12


def evaluate_poses(angles: np.ndarray) -> dict[str, np.ndarray]:
    """Return the variance of each pose's joint angles, and the position of the arm's end."""
    directions = angles.cumsum(axis=1)
    return {
        "fitness": angles.var(axis=1),
        "x": np.cos(directions).mean(axis=1),
        "y": np.sin(directions).mean(axis=1),
    }


result = sk.minimize(
    evaluate_poses,
    sk.Reals(-np.pi, np.pi, JOINT_COUNT),
    algorithm=sk.MAPElites(descriptors={"x": (-1, 1, 40), "y": (-1, 1, 40)}),
    vectorized=True,
    evaluations=50_000,
    seed=1,
)
archive = result.archive
print(archive)

nearest = np.linalg.norm(archive.descriptors - [0.3, 0.6], axis=1).argmin()
print("angles that reach (0.3, 0.6):", archive.genomes[nearest].round(2))

if __name__ == "__main__":
    archive.plot().figure.savefig("arm_repertoire.png")
