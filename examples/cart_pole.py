"""Neuroevolution: a small network that balances Gymnasium's cart pole.

pip install gymnasium
python examples/cart_pole.py
"""

import gymnasium
import numpy as np

import skerry as sk

OBSERVATION_SIZE, HIDDEN_SIZE = 4, 8
SPACE = {
    "hidden": sk.Reals(-2, 2, OBSERVATION_SIZE * HIDDEN_SIZE),
    "output": sk.Reals(-2, 2, HIDDEN_SIZE),
}


class EpisodeReturn:
    """The return of one episode. Each worker constructs its own environment."""

    def __init__(self) -> None:
        self.environment = gymnasium.make("CartPole-v1")

    def __call__(self, policy: dict[str, np.ndarray], rng: np.random.Generator) -> float:
        hidden = policy["hidden"].reshape(HIDDEN_SIZE, OBSERVATION_SIZE)
        # The seed comes from `rng`, so that skerry can compare policies on the same episode.
        observation, _ = self.environment.reset(seed=int(rng.integers(2**31)))
        total, is_done = 0.0, False
        while not is_done:
            action = int(policy["output"] @ np.tanh(hidden @ observation) > 0)
            observation, reward, is_terminated, is_truncated, _ = self.environment.step(action)
            total, is_done = total + float(reward), is_terminated or is_truncated
        return total


result = sk.maximize(
    EpisodeReturn,
    SPACE,
    algorithm=sk.EvolutionStrategy(),
    noisy=True,
    population=17,
    evaluations=200,
    seed=1,
)
print(f"return {result.best.fitness:.0f} after {result.evaluations} episodes")

run_episode, test_rng = EpisodeReturn(), np.random.default_rng(0)
held_out_return = np.mean([run_episode(result.mean, test_rng) for _ in range(5)])
print(f"held-out return of the mean policy: {held_out_return:.0f} of 500")
