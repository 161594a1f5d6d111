"""One line of benchmark output: a measured value and whether it meets its target."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Measurement:
    """A measured value with an optional target.

    Attributes:
        label: What was measured.
        value: The measured value, in `unit`.
        unit: A unit such as "s", or a ratio such as "x pygmo".
        detail: Supporting numbers, printed at the end of the line.
        min_target: The target is met if `value >= min_target`.
        max_target: The target is met if `value <= max_target`.
    """

    label: str
    value: float
    _: KW_ONLY
    unit: str = ""
    detail: str = ""
    min_target: float | None = None
    max_target: float | None = None

    def __str__(self) -> str:
        verdict = self._format_verdict()
        return f"{self.label:<60}{self.value:>9.3g} {self.unit:<14}{verdict:<17} {self.detail}"

    def _format_verdict(self) -> str:
        if self.max_target is not None:
            is_met, target = self.value <= self.max_target, f"<= {self.max_target}"
        elif self.min_target is not None:
            is_met, target = self.value >= self.min_target, f">= {self.min_target}"
        else:
            return ""
        return f"met: {target}" if is_met else f"MISSED: {target}"


def format_rates(**rates: float) -> str:
    """Format named rates as "skerry 1,200/s, pygmo 300/s"."""
    return ", ".join(f"{name} {rate:,.0f}/s" for name, rate in rates.items())
