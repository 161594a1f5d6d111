"""The rewriting of a function of groups in terms of the columns."""

from skerry.regression.postprocessing.expressions import Call, Factor, Sum, Term
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.search import opcodes as ops
from skerry.regression.units.monomials import Coordinates
from skerry.regression.units.substitution import GroupSubstituter
from skerry.regression.units.table_units import parse_table_units

NAMES = ["a", "b", "c", "d"]


def make_term(coefficient, *powers):
    return Term(coefficient, tuple(Factor(base, float(exponent)) for base, exponent in powers))


def make_sum(*terms):
    return Sum(terms)


def format_substitution(function, non_negative_columns=range(4)):
    """Format `a * function(b/a, c/a, d/a)`."""
    groups = tuple(make_term(1.0, (0, -1), (column, 1)).factors for column in (1, 2, 3))
    printer = ExpressionPrinter(NAMES, [])
    substituter = GroupSubstituter(
        Coordinates((Factor(0, 1.0),), groups),
        non_negative_columns,
        parse_table_units(None, "1", NAMES, ()),
        printer,
    )
    return printer.format_sum(substituter.substitute_groups(function))


def make_distance():
    first = make_sum(make_term(1.0, (0, 1)), Term(-1.0))
    second = make_sum(make_term(1.0, (2, 1)), make_term(-1.0, (1, 1)))
    radicand = make_sum(make_term(1.0, (first, 2)), make_term(1.0, (second, 2)))
    return make_sum(make_term(1.0, (radicand, 0.5)))


def test_substitute_clears_denominators():
    assert format_substitution(make_distance()) == "sqrt((b - a)**2 + (d - c)**2)"


def test_substitute_keeps_negative_column_outside_root():
    assert format_substitution(make_distance(), non_negative_columns=[]).startswith("a*sqrt(")


def test_substitute_moves_only_non_negative_column_into_maximum():
    call = Call(ops.MAX, (make_sum(make_term(1.0, (0, 1))), make_sum(Term(1.0))))
    function = make_sum(make_term(1.0, (call, 1)))
    assert format_substitution(function) == "Max(b, a)"
    assert format_substitution(function, non_negative_columns=[]) == "a*Max(b/a, 1)"


def test_substitute_merges_constant_term_into_fraction():
    denominator = make_sum(make_term(1.0, (0, 1)), Term(-1.0))
    function = make_sum(make_term(-1.0, (0, 1), (denominator, -1)), Term(1.0))
    assert format_substitution(function) == "a/(1 - b/a)"
