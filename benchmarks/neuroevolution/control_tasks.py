"""Control tasks in the style of Gymnasium, compiled so that an episode takes microseconds.

A policy is a network with one hidden layer. An episode starts at a random state, which `noise`
determines: (NOISE_SIZE,) uniform numbers in [-1, 1].
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from skerry.shared.population import Array

HIDDEN_SIZE = 8
NOISE_SIZE = 6
HELD_OUT_EPISODES = 300


@numba.njit(cache=True)
def _squash(value: float) -> float:
    """Approximate tanh, several times faster."""
    value = min(max(value, -3.0), 3.0)
    return value * (27 + value * value) / (27 + 9 * value * value)


@numba.njit(cache=True)
def _compute_actions(weights: Array, inputs: tuple[float, ...]) -> tuple[float, float]:
    """Return two actions in [-1, 1]. The second is 0 if `weights` has only one output."""
    stride = len(weights) // HIDDEN_SIZE
    first = second = 0.0
    for unit in range(HIDDEN_SIZE):
        start = unit * stride
        total = weights[start + len(inputs)]
        for index in range(len(inputs)):
            total += weights[start + index] * inputs[index]
        activation = _squash(total)
        first += weights[start + len(inputs) + 1] * activation
        if stride > len(inputs) + 2:
            second += weights[start + len(inputs) + 2] * activation
    return _squash(first), _squash(second)


@numba.njit(cache=True)
def _run_pendulum(weights: Array, noise: Array) -> float:
    angle, speed, total = math.pi * noise[0], noise[1], 0.0
    for _ in range(200):
        sine = math.sin(angle)
        torque = 2 * _compute_actions(weights, (math.cos(angle), sine, speed / 4))[0]
        error = (angle + math.pi) % (2 * math.pi) - math.pi
        total -= error**2 + 0.1 * speed**2 + 0.001 * torque**2
        speed = min(max(speed + 0.05 * (15 * sine + 3 * torque), -8.0), 8.0)
        angle += 0.05 * speed
    return total


@numba.njit(cache=True)
def _run_cart_pole(weights: Array, noise: Array) -> float:
    """Swing a pole up and balance it, on a track of limited length."""
    x, velocity, angle, speed = noise[0], 0.5 * noise[1], math.pi + 1.5 * noise[2], noise[3]
    total = 0.0
    for _ in range(200):
        sine, cosine = math.sin(angle), math.cos(angle)
        force = 12 * _compute_actions(weights, (x / 2, velocity / 3, cosine, sine, speed / 6))[0]
        push = (force + 0.05 * speed**2 * sine) / 1.1
        angular_acceleration = (9.8 * sine - cosine * push) / (2 / 3 - cosine**2 / 22)
        velocity += 0.03 * (push - angular_acceleration * cosine / 22)
        speed += 0.03 * angular_acceleration
        x, angle = x + 0.03 * velocity, angle + 0.03 * speed
        if abs(x) > 2.4:
            break
        total += (1 + cosine) / 2 * (1 - (x / 2.4) ** 2)
    return total


@numba.njit(cache=True)
def _run_lander(weights: Array, noise: Array) -> float:
    """Hover at the origin in a random wind, with a main engine and a torque."""
    x, y, vx, vy = 2 * noise[0], 2 + noise[1], noise[2], 0.0
    angle, speed, total = 0.4 * noise[3], 0.0, 0.0
    for _ in range(120):
        thrust, torque = _compute_actions(weights, (x / 2, y / 2, vx / 2, vy / 2, angle, speed / 2))
        vx += 0.06 * (0.5 * noise[4] - 3 * (1 + thrust) * math.sin(angle) - 0.2 * vx)
        vy += 0.06 * (3 * (1 + thrust) * math.cos(angle) - 2.5 - 0.2 * vy)
        speed += 0.06 * (4 * torque - speed)
        x, y, angle = x + 0.06 * vx, y + 0.06 * vy, angle + 0.06 * speed
        total -= min(math.hypot(x, y), 6.0) + 0.3 * min(abs(angle), 3.0)
    return total


@numba.njit(cache=True)
def _run_reacher(weights: Array, noise: Array) -> float:
    """Move the tip of an arm with two joints to a random target."""
    shoulder, elbow, shoulder_speed, elbow_speed = 0.5 * noise[0], 1.5 + 0.5 * noise[1], 0.0, 0.0
    radius, bearing, total = 1.2 + 0.6 * noise[2], 0.8 + 1.5 * noise[3], 0.0
    target_x, target_y = radius * math.cos(bearing), radius * math.sin(bearing)
    for _ in range(60):
        dx = target_x - math.cos(shoulder) - math.cos(shoulder + elbow)
        dy = target_y - math.sin(shoulder) - math.sin(shoulder + elbow)
        inputs = dx, dy, shoulder, elbow - 1.5, shoulder_speed / 2, elbow_speed / 2
        first, second = _compute_actions(weights, inputs)
        shoulder_speed += 0.06 * (8 * first - 2 * shoulder_speed)
        elbow_speed += 0.06 * (8 * second - 2 * elbow_speed)
        shoulder, elbow = shoulder + 0.06 * shoulder_speed, elbow + 0.06 * elbow_speed
        total -= math.hypot(dx, dy) + 0.05 * (first**2 + second**2)
    return total


@numba.njit(cache=True)
def _run_mountain_car(weights: Array, noise: Array) -> float:
    """Reach the hilltop soon, with an engine of random power that is too weak to climb directly."""
    x, velocity, power = -0.5 + 0.5 * noise[0], 0.01 * noise[1], 0.0012 + 0.0003 * noise[2]
    highest, total = x, 0.0
    for _ in range(250):
        force = _compute_actions(weights, (2 * x + 1, 20 * velocity))[0]
        velocity = min(max(velocity + power * force - 0.0025 * math.cos(3 * x), -0.07), 0.07)
        x += velocity
        if x < -1.2:
            x, velocity = -1.2, 0.0
        highest, total = max(highest, x), total - 0.5 - 0.5 * force**2
        if x > 0.45:
            return total
    return total - 200 * (1 - highest)


@numba.njit(cache=True)
def _run_parking(weights: Array, noise: Array) -> float:
    """Drive a car from a random pose to the origin, facing along the x axis."""
    x, y, heading, velocity, total = 3 * noise[0], 3 * noise[1], 1.5 * noise[2], 0.0, 0.0
    for _ in range(100):
        sine, cosine = math.sin(heading), math.cos(heading)
        ahead, aside = x * cosine + y * sine, y * cosine - x * sine
        throttle, steering = _compute_actions(weights, (ahead, aside, sine, cosine, velocity))
        velocity += 0.1 * (3 * throttle - 1.5 * velocity)
        heading += 0.1 * velocity * (steering + 0.1 * noise[3])
        x, y = x + 0.1 * velocity * cosine, y + 0.1 * velocity * sine
        total -= math.hypot(x, y) + 0.5 * (1 - cosine)
    return total


class ControlTask(NamedTuple):
    run_episode: Callable[[Array, Array], float]
    input_count: int
    action_count: int

    @property
    def gene_count(self) -> int:
        return HIDDEN_SIZE * (self.input_count + 1 + self.action_count)

    def sample_return(self, weights: Array, rng: np.random.Generator) -> float:
        return self.run_episode(weights, rng.uniform(-1, 1, NOISE_SIZE))

    def compute_held_out_return(self, weights: Array) -> float:
        noises = np.random.default_rng(2**40).uniform(-1, 1, (HELD_OUT_EPISODES, NOISE_SIZE))
        return float(np.mean([self.run_episode(weights, noise) for noise in noises]))


TUNING_TASKS = {
    "pendulum": ControlTask(_run_pendulum, 3, 1),
    "lander": ControlTask(_run_lander, 6, 2),
    "reacher": ControlTask(_run_reacher, 6, 2),
}
"""skerry's defaults were selected on these."""
TEST_TASKS = {
    "cart pole": ControlTask(_run_cart_pole, 5, 1),
    "mountain car": ControlTask(_run_mountain_car, 2, 1),
    "parking": ControlTask(_run_parking, 5, 2),
}
