"""The units that an expression's constants must have for it to be dimensionally consistent."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.model import Model
from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Expression,
    Factor,
    Sum,
    Term,
    make_constant,
)
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.units.parsing import (
    Exponents,
    compute_dimension,
    format_unit,
    multiply_powers,
)
from skerry.regression.units.table_units import TableUnits

_MAX_EXPONENT_DENOMINATOR = 10**9


def annotate_front(
    model: Model,
    candidates: Iterable[CandidateFormula],
    input_names: Sequence[str],
    units: TableUnits,
) -> Model:
    """Set each `formula_with_units`. The model's front was selected from `candidates`."""
    expressions = {candidate.text: candidate.expression for candidate in candidates}
    printer = ExpressionPrinter(input_names, list(model.user_functions))
    front = [
        replace(
            entry, formula_with_units=format_with_units(expressions[entry.formula], units, printer)
        )
        for entry in model.front
    ]
    return replace(model, front=front)


def format_with_units(expression: Sum, units: TableUnits, printer: ExpressionPrinter) -> str | None:
    """Print each constant that needs a dimension as `value[unit]`. Return None if none does."""
    annotator = _ConstantAnnotator(units, printer)
    annotated, _ = annotator.annotate_sum(expression, units.target.factors)
    if not annotator.constant_texts:
        return None
    # The printer parses parts of its output, so it gets placeholders that occur in no name.
    prefix = "constant"
    while any(prefix in name for name in (*printer.column_names, *printer.user_function_names)):
        prefix += "_"
    texts = {f"{prefix}{index}": text for index, text in enumerate(annotator.constant_texts)}
    names = [*printer.column_names, *texts]
    template = ExpressionPrinter(names, printer.user_function_names).format_sum(annotated)
    return re.sub(rf"{prefix}[0-9]+", lambda match: texts[match[0]], template)


def preserves_unit(call: Call) -> bool:
    """Return whether the result has the arguments' unit. Otherwise all must be dimensionless."""
    return call.opcode in BUILTIN_FUNCTIONS and BUILTIN_FUNCTIONS[call.opcode].unit_rule == "same"


@dataclass(frozen=True)
class _ConstantAnnotator:
    """Replaces each coefficient that needs a unit by a new column, and collects their texts."""

    units: TableUnits
    printer: ExpressionPrinter
    constant_texts: list[str] = field(default_factory=list)

    def annotate_sum(self, expression: Sum, unit: Exponents | None) -> tuple[Sum, Exponents]:
        """Give every term `unit`, by default that of the first term's factors."""
        terms = []
        for term in expression.terms:
            factors, powers = [], []
            for base, exponent in term.factors:
                annotated_base, base_unit = self._annotate_base(base)
                factors.append(Factor(annotated_base, exponent))
                fraction = Fraction(exponent).limit_denominator(_MAX_EXPONENT_DENOMINATOR)
                powers.append((base_unit, fraction))
            factor_unit = multiply_powers(*powers)
            unit = factor_unit if unit is None else unit
            constant_unit = multiply_powers((unit, 1), (factor_unit, -1))
            terms.append(self._annotate_coefficient(term.coefficient, factors, constant_unit))
        return Sum(tuple(terms)), unit or {}

    def _annotate_base(self, base: Expression) -> tuple[Expression, Exponents]:
        if isinstance(base, int):
            return base, self.units.inputs[base].factors
        if isinstance(base, CategoryConstant):
            return base, {}
        if isinstance(base, Sum):
            return self.annotate_sum(base, None)
        first, unit = self.annotate_sum(base.arguments[0], None if preserves_unit(base) else {})
        others = [self.annotate_sum(argument, unit)[0] for argument in base.arguments[1:]]
        return Call(base.opcode, (first, *others)), unit

    def _annotate_coefficient(self, value: float, factors: list[Factor], unit: Exponents) -> Term:
        if not compute_dimension(unit):
            return Term(value, tuple(factors))
        number = self.printer.format_sum(make_constant(abs(value)))
        if "*" in number or "/" in number:
            number = f"({number})"
        column = len(self.units.inputs) + len(self.constant_texts)
        self.constant_texts.append(f"{number}[{format_unit(unit)}]")
        return Term(-1.0 if value < 0 else 1.0, (Factor(column, 1.0), *factors))
