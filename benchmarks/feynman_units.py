"""SI units for the Feynman equations. They are model-labelled, from the physics of each equation.

An entry lists the units of the variables in the file's order, and then that of the target. Where
the file gives a count or a bare function, such as a normal density, a variable is dimensionless.
"""

import numpy as np
import pint
import sympy

from benchmarks.laws import Law

_UNITS = """
I.6.2a      1 > 1
I.6.2       m m > 1/m
I.6.2b      m m m > 1/m
I.8.14      m m m m > m
I.9.18      kg kg N*m**2/kg**2 m m m m m m > N
I.10.7      kg m/s m/s > kg
I.11.19     m m m m m m > m**2
I.12.1      1 N > N
I.12.2      C C F/m m > N
I.12.4      C F/m m > V/m
I.12.5      C V/m > N
I.12.11     C V/m T m/s rad > N
I.13.4      kg m/s m/s m/s > J
I.13.12     kg kg m m N*m**2/kg**2 > J
I.14.3      kg m/s**2 m > J
I.14.4      N/m m > J
I.15.3x     m m/s m/s s > m
I.15.3t     m m/s m/s s > s
I.15.1      kg m/s m/s > kg*m/s
I.16.6      m/s m/s m/s > m/s
I.18.4      kg kg m m > m
I.18.12     m N rad > N*m
I.18.14     kg m m/s rad > J*s
I.24.6      kg 1/s 1/s m > J
I.25.13     C F > V
I.26.2      1 rad > rad
I.27.6      m m 1 > m
I.29.4      1/s m/s > 1/m
I.29.16     m m rad rad > m
I.30.3      W/m**2 rad 1 > W/m**2
I.30.5      m m 1 > rad
I.32.5      C m/s**2 F/m m/s > W
I.32.17     F/m m/s V/m m 1/s 1/s > W
I.34.8      C m/s T kg*m/s > 1/s
I.34.1      m/s m/s 1/s > 1/s
I.34.14     m/s m/s 1/s > 1/s
I.34.27     1/s J*s > J
I.37.4      W/m**2 W/m**2 rad > W/m**2
I.38.12     kg C J*s F/m > m
I.39.1      Pa m**3 > J
I.39.11     1 Pa m**3 > J
I.39.22     1 K m**3 J/K > Pa
I.40.1      1/m**3 kg m K m/s**2 J/K > 1/m**3
I.41.16     1/s K J*s J/K m/s > J/m**2
I.43.16     s/kg C V m > m/s
I.43.31     s/kg K J/K > m**2/s
I.43.43     1 J/K m**2 m/s > W/(m*K)
I.44.4      1 J/K K m**3 m**3 > J
I.47.23     1 Pa kg/m**3 > m/s
I.48.2      kg m/s m/s > J
I.50.26     m 1/s s 1 > m
II.2.42     W/(m*K) K K m**2 m > W
II.3.24     W m > W/m**2
II.4.23     C F/m m > V
II.6.11     F/m C*m rad m > V
II.6.15a    F/m C*m m m m m > V/m
II.6.15b    F/m C*m rad m > V/m
II.8.7      C F/m m > J
II.8.31     F/m V/m > J/m**3
II.10.9     C/m**2 F/m 1 > V/m
II.11.3     C V/m kg 1/s 1/s > m
II.11.17    1/m**3 J/K K rad C*m V/m > 1/m**3
II.11.20    1/m**3 C*m V/m J/K K > C/m**2
II.11.27    1/m**3 m**3 F/m V/m > C/m**2
II.11.28    1/m**3 m**3 > 1
II.13.17    F/m m/s A m > T
II.13.23    C/m**3 m/s m/s > C/m**3
II.13.34    C/m**3 m/s m/s > A/m**2
II.15.4     J/T T rad > J
II.15.5     C*m V/m rad > J
II.21.32    C F/m m m/s m/s > V
II.24.17    1/s m/s m > 1/m
II.27.16    F/m m/s V/m > W/m**2
II.27.18    F/m V/m > J/m**3
II.34.2a    C m/s m > A
II.34.2     C m/s m > J/T
II.34.11    1 C T kg > 1/s
II.34.29a   C J*s kg > J/T
II.34.29b   1 J*s J*s J/T T > J
II.35.18    1/m**3 J/K K J/T T > 1/m**3
II.35.21    1/m**3 J/T T J/K K > A/m
II.36.38    J/T T J/K K 1 F/m m/s A/m > 1
II.37.1     J/T T 1 > J
II.38.3     Pa m**2 m m > N
II.38.14    Pa 1 > Pa
III.4.32    J*s 1/s J/K K > 1
III.4.33    J*s 1/s J/K K > J
III.7.38    J/T T J*s > 1/s
III.8.54    J s J*s > 1
III.9.52    C*m V/m s J*s 1/s 1/s > 1
III.10.19   J/T T T T > J
III.12.43   1 J*s > J*s
III.13.18   J m 1/m J*s > m/s
III.14.14   A C V J/K K > A
III.15.12   J 1/m m > J
III.15.14   J*s J m > kg
III.15.27   1 1 m > 1/m
III.17.37   1 1 rad > 1
III.19.51   kg C J*s 1 F/m > J
III.21.20   C/m**3 C T*m kg > A/m**2
"""

UNITS_BY_EQUATION = {
    name: {"input_units": input_units, "target_unit": target_unit}
    for name, *input_units, _, target_unit in map(str.split, _UNITS.strip().splitlines())
}


def get_checked_units(law: Law) -> dict[str, object]:
    """Return the estimator's keywords. pint raises if they make the equation inconsistent."""
    units = UNITS_BY_EQUATION[law.name]
    [values] = law.sample_inputs(np.random.default_rng(0), 1)
    quantities = [pint.Quantity(*pair) for pair in zip(values, units["input_units"], strict=True)]
    function = sympy.lambdify(sympy.symbols(f"x:{len(values)}"), law.expression, "numpy")
    pint.Quantity(function(*quantities)).to(units["target_unit"])
    return units
