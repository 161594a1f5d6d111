"""Published design problems.

A formula takes the variables, and returns its objectives, which are minimized, and its constraint
values, which are feasible at or below 0. RE refers to the collection of Tanabe and Ishibuchi, "An
easy-to-use real-world multi-objective optimization problem suite" (2020).
"""

from collections.abc import Callable, Sequence
from math import hypot, pi, sqrt
from typing import NamedTuple

Outputs = tuple[Sequence[float], Sequence[float]]


class Design(NamedTuple):
    formula: Callable[..., Outputs]
    low: Sequence[float]
    high: Sequence[float]


def evaluate_four_bar_truss(a, b, c, d) -> Outputs:
    """Volume and displacement. Cheng and Li (1999), in the form of RE2-4-1."""
    volume = 200 * (2 * a + sqrt(2) * b + sqrt(c) + d)
    displacement = 0.02 * (1 / a + sqrt(2) / b - sqrt(2) / c + 1 / d)
    return [volume, displacement], []


def evaluate_two_bar_truss(long_area, short_area, height) -> Outputs:
    """Volume and stress. Deb and Srinivasan (2006)."""
    long_length, short_length = hypot(4, height), hypot(1, height)
    stress = max(20 * long_length / long_area, 80 * short_length / short_area) / height
    return [long_area * long_length + short_area * short_length, stress], [stress / 1e5 - 1]


def evaluate_welded_beam(weld_size, weld_length, height, width) -> Outputs:
    """Cost and deflection. Ragsdell and Phillips (1976), in the form of Deb and Sundar (2006)."""
    load, overhang = 6000, 14
    cost = 1.10471 * weld_size**2 * weld_length + 0.04811 * height * width * (14 + weld_length)
    throat_area = sqrt(2) * weld_size * weld_length
    half_depth = (weld_size + height) / 2
    radius = hypot(weld_length / 2, half_depth)
    polar_moment = throat_area * (weld_length**2 / 12 + half_depth**2)
    direct = load / throat_area
    torsional = load * (overhang + weld_length / 2) * radius / polar_moment
    shear = sqrt(direct**2 + torsional**2 + direct * torsional * weld_length / radius)
    bending = 6 * load * overhang / (width * height**2)
    buckling_load = 64746.022 * (1 - 0.0282346 * height) * height * width**3
    return [cost, 2.1952 / (width * height**3)], [
        shear / 13600 - 1,
        bending / 30000 - 1,
        (weld_size - width) / 4.875,
        1 - buckling_load / load,
    ]


def evaluate_welded_beam_cost(*variables) -> Outputs:
    """The cost alone, with the deflection limited. Deb (2000)."""
    (cost, deflection), constraint_values = evaluate_welded_beam(*variables)
    return [cost], [*constraint_values, deflection / 0.25 - 1]


def evaluate_disc_brake(inner_radius, outer_radius, force, surface_count) -> Outputs:
    """Mass and stopping time. Osyczka and Kundu (1995), with the constraints of RE3-4-3."""
    squares, cubes = outer_radius**2 - inner_radius**2, outer_radius**3 - inner_radius**3
    torque = force * surface_count * cubes / squares
    return [4.9e-5 * squares * (surface_count - 1), 9.82e6 / torque], [
        1 - (outer_radius - inner_radius) / 20,
        force / (3.14 * squares) / 0.4 - 1,
        2.22e-3 * force * cubes / squares**2 - 1,
        1 - 2.66e-2 * torque / 900,
    ]


def evaluate_speed_reducer(*variables) -> Outputs:
    """Weight and the first shaft's stress. Golinski (1970), with the stress limits of RE3-7-5."""
    weight, stresses, constraint_values = _analyze_speed_reducer(*variables)
    stress_limits = [stresses[0] / 1300 - 1, stresses[1] / 1100 - 1]
    return [weight, stresses[0]], constraint_values + stress_limits


def evaluate_speed_reducer_weight(*variables) -> Outputs:
    """The weight alone, with the original stress limits. Golinski (1970)."""
    weight, stresses, constraint_values = _analyze_speed_reducer(*variables)
    return [weight], [*constraint_values, stresses[0] / 1100 - 1, stresses[1] / 850 - 1]


def _analyze_speed_reducer(width, module, teeth, length1, length2, diameter1, diameter2):
    """Return the weight, both shaft stresses and the other constraints. `teeth` is continuous.

    Two published constraints, module * teeth <= 40 and width <= 12 * module, hold everywhere
    within the bounds and are omitted.
    """
    pitch = module * teeth
    weight = (
        0.7854 * width * module**2 * (3.3333 * teeth**2 + 14.9334 * teeth - 43.0934)
        - 1.508 * width * (diameter1**2 + diameter2**2)
        + 7.4777 * (diameter1**3 + diameter2**3)
        + 0.7854 * (length1 * diameter1**2 + length2 * diameter2**2)
    )
    stresses = [
        10 * sqrt((745 * length1 / pitch) ** 2 + 16.9e6) / diameter1**3,
        10 * sqrt((745 * length2 / pitch) ** 2 + 157.5e6) / diameter2**3,
    ]
    constraint_values = [
        27 / (width * module * pitch) - 1,
        397.5 / (width * pitch**2) - 1,
        1.93 * length1**3 / (pitch * diameter1**4) - 1,
        1.93 * length2**3 / (pitch * diameter2**4) - 1,
        5 * module / width - 1,
        (1.5 * diameter1 + 1.9) / length1 - 1,
        (1.1 * diameter2 + 1.9) / length2 - 1,
    ]
    return weight, stresses, constraint_values


def evaluate_crashworthiness(a, b, c, d, e) -> Outputs:
    """A vehicle's mass, deceleration and intrusion. Liao and others (2008), RE3-5-4."""
    mass = 1640.2823 + 2.3573285 * a + 2.3220035 * b + 4.5688768 * c + 7.7213633 * d + 4.4559504 * e
    deceleration = (
        6.5856
        + a * (1.15 - 0.1106 * a - 0.3695 * d + 0.0861 * e)
        + b * (-1.0427 + 0.3628 * d)
        + c * (0.9738 - 0.3437 * c)
        + d * (0.8364 + 0.1764 * d)
    )
    intrusion = (
        -0.0551
        + a * (0.0181 - 0.0073 * b)
        + b * (0.1024 - 0.0241 * b + 0.024 * c - 0.0118 * d)
        + c * (0.0421 - 0.0204 * d - 0.008 * e)
        + 0.0109 * d**2
    )
    return [mass, deceleration, intrusion], []


def evaluate_side_impact(a, b, c, d, e, f, g) -> Outputs:
    """A car's weight, pubic force and mean intrusion velocity. Jain and Deb (2014)."""
    weight = 1.98 + 4.9 * a + 6.67 * b + 6.98 * c + 4.01 * d + 1.78 * e + 1e-5 * f + 2.73 * g
    force = 4.72 - 0.5 * d - 0.19 * b * c
    pillar_velocity = 10.58 - b * (0.674 * a + 0.67275)
    door_velocity = 16.45 - 0.489 * c * g - 0.843 * e * f
    abdomen_load = 1.16 - 0.3717 * b * d - 0.0092928 * c
    viscous_criteria = [
        0.261 - a * (0.0159 * b + 0.06486) - 0.019 * b * g + 0.0144 * c * e + 0.0154464 * f,
        0.214
        - 0.0587118 * a
        + b * (0.03099 * f - 0.018 * g - 0.018 * b)
        + 0.030408 * c
        + e * (0.00817 - 0.00364 * f),
        0.74 + b * (0.227 * b - 0.61) - 0.031296 * c - 0.031872 * g,
    ]
    rib_deflections = [
        28.98 + 3.818 * c - 4.2 * a * b + 1.27296 * f - 2.68065 * g,
        35.31728 + 2.95 * c - b * (5.057 * a + 3.795) - 3.4431 * g,
        46.36 - 9.9 * b - 4.4505 * a,
    ]
    return [weight, force, (pillar_velocity + door_velocity) / 2], [
        abdomen_load - 1,
        *(criterion / 0.32 - 1 for criterion in viscous_criteria),
        *(deflection / 32 - 1 for deflection in rib_deflections),
        force / 4 - 1,
        pillar_velocity / 9.9 - 1,
        door_velocity / 15.7 - 1,
    ]


def evaluate_rocket_injector(a, h, o, t) -> Outputs:
    """Face temperature, combustion length and tip temperature. Goel and others (2007), RE3-4-7.

    The variables are the flow angle, the hydrogen and oxygen areas, and the tip's thickness.
    """
    face_temperature = (
        0.692
        + a * (0.477 - 0.167 * a - 0.0129 * h - 0.0634 * o - 0.0521 * t)
        + h * (-0.687 + 0.0796 * h - 0.0257 * o + 0.00156 * t)
        + o * (-0.08 + 0.0877 * o + 0.00198 * t)
        + t * (-0.065 + 0.0184 * t)
    )
    combustion_length = (
        0.153
        + a * (-0.322 + 0.175 * a + 0.0185 * h - 0.251 * o + 0.0134 * t)
        + h * (0.396 - 0.0701 * h + 0.179 * o + 0.0296 * t)
        + o * (0.424 + 0.015 * o + 0.0752 * t)
        + t * (0.0226 + 0.0192 * t)
    )
    tip_temperature = (
        0.37
        + a * (-0.205 - 0.135 * a + 0.0141 * h + 0.208 * o + 0.353 * t)
        + h * (0.0307 + 0.0998 * h - 0.0301 * o)
        + o * (0.108 - 0.226 * o - 0.0497 * t)
        + t * (1.019 - 0.423 * t - 0.184 * a * t)
        + a * h * (0.202 * a - 0.342 * h - 0.281 * o)
        + o * (-0.281 * a**2 - 0.245 * h**2 + 0.281 * h * o)
    )
    return [face_temperature, combustion_length, tip_temperature], []


def evaluate_pressure_vessel(shell, head, radius, length) -> Outputs:
    """Cost, with continuous thicknesses. Sandgren (1990)."""
    cost = (
        0.6224 * shell * radius * length
        + 1.7781 * head * radius**2
        + shell**2 * (3.1661 * length + 19.84 * radius)
    )
    volume = pi * radius**2 * (length + 4 * radius / 3)
    return [cost], [0.0193 * radius - shell, 0.00954 * radius - head, 1 - volume / 1_296_000]


def evaluate_spring(wire, coil, turns) -> Outputs:
    """The weight of a coil spring, from two diameters and the active turns. Arora (1989)."""
    shear = coil * (4 * coil - wire) / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    return [(turns + 2) * coil * wire**2], [
        1 - coil**3 * turns / (71785 * wire**4),
        shear - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (coil + wire) / 1.5 - 1,
    ]


def evaluate_g07(a, b, c, d, e, f, g, h, i, j) -> Outputs:
    """Problem g07 of Liang and others (CEC 2006). Six constraints are active at the optimum."""
    terms = [(1, c, 10), (4, d, 5), (1, e, 3), (2, f, 1), (5, g, 0), (7, h, 11), (2, i, 10)]
    value = a * (a + b - 14) + b * (b - 16) + (j - 7) ** 2 + 45
    value += sum(weight * (variable - center) ** 2 for weight, variable, center in terms)
    return [value], [
        4 * a + 5 * b - 3 * g + 9 * h - 105,
        10 * a - 8 * b - 17 * g + 2 * h,
        -8 * a + 2 * b + 5 * i - 2 * j - 12,
        3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
        5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
        a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
        (a - 8) ** 2 / 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
        -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j,
    ]


def evaluate_g09(a, b, c, d, e, f, g) -> Outputs:
    """Problem g09 of Liang and others (CEC 2006). Two constraints are active at the optimum."""
    value = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6
    value += f * (7 * f - 4 * g - 10) + g**4 - 8 * g
    return [value], [
        2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
        7 * a + 3 * b + 10 * c**2 + d - e - 282,
        23 * a + b**2 + 6 * f**2 - 8 * g - 196,
        4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
    ]


_BEAM_BOUNDS = [0.125, 0.1, 0.1, 0.125], [5, 10, 10, 5]
_REDUCER_BOUNDS = [2.6, 0.7, 17, 7.3, 7.3, 2.9, 5], [3.6, 0.8, 28, 8.3, 8.3, 3.9, 5.5]

DESIGNS = {
    "four-bar truss": Design(evaluate_four_bar_truss, [1, sqrt(2), sqrt(2), 1], [3] * 4),
    "two-bar truss": Design(evaluate_two_bar_truss, [1e-5, 1e-5, 1], [0.01, 0.01, 3]),
    "welded beam": Design(evaluate_welded_beam, *_BEAM_BOUNDS),
    "welded beam cost": Design(evaluate_welded_beam_cost, *_BEAM_BOUNDS),
    "disc brake": Design(evaluate_disc_brake, [55, 75, 1000, 11], [80, 110, 3000, 20]),
    "speed reducer": Design(evaluate_speed_reducer, *_REDUCER_BOUNDS),
    "speed reducer weight": Design(evaluate_speed_reducer_weight, *_REDUCER_BOUNDS),
    "crashworthiness": Design(evaluate_crashworthiness, [1] * 5, [3] * 5),
    "side impact": Design(
        evaluate_side_impact,
        [0.5, 0.45, 0.5, 0.5, 0.875, 0.4, 0.4],
        [1.5, 1.35, 1.5, 1.5, 2.625, 1.2, 1.2],
    ),
    "rocket injector": Design(evaluate_rocket_injector, [0] * 4, [1] * 4),
    "pressure vessel": Design(
        evaluate_pressure_vessel, [0.0625, 0.0625, 10, 10], [6.1875, 6.1875, 200, 200]
    ),
    "spring": Design(evaluate_spring, [0.05, 0.25, 2], [2, 1.3, 15]),
    "g07": Design(evaluate_g07, [-10] * 10, [10] * 10),
    "g09": Design(evaluate_g09, [-10] * 7, [10] * 7),
}
