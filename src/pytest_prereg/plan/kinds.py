"""What a measured column is, which decides the values that it may hold and the interval that it gets."""

import math
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

KindName = Literal["number", "time", "flag", "grade", "constant"]
ROUNDING = 1e-6
"""The share of its range by which a grade may overshoot, as a sum in float32 does."""
PILE = 0.2
"""The share of a column's values that must lie at one end for it to be taken for a grade."""


class Kind(NamedTuple):
    name: KindName
    lowest: float = -math.inf
    highest: float = math.inf

    @property
    def is_trial(self) -> bool:
        """Whether a value is one trial's outcome, which lies in a known range."""
        return self.name in ("flag", "grade")

    @property
    def words(self) -> str:
        if self.name == "flag":
            return "a flag, which is 0 or 1"
        if self.name == "grade":
            return f"a grade from {self.lowest:g} to {self.highest:g}"
        return "a time, which is never negative" if self.name == "time" else f"a {self.name}"

    def contradicts(self, values: Any) -> Any:
        """Whether a number, or each in an array, cannot be of this kind. NaN has rules of its own."""
        if self.name == "flag":
            return (values != 0) & (values != 1) & (values == values)
        margin = ROUNDING * (self.highest - self.lowest) if self.name == "grade" else 0
        return (values < self.lowest - margin) | (values > self.highest + margin)


NUMBER, TIME, CONSTANT = Kind("number"), Kind("time", 0.0), Kind("constant")
FLAG, GRADE = Kind("flag", 0.0, 1.0), Kind("grade", 0.0, 1.0)
KINDS = {kind.name: kind for kind in (NUMBER, TIME, FLAG, GRADE, CONSTANT)}


def guess_kind(values: Collection[float]) -> Kind:
    """The kind of values for which the plan names none. It errs towards the kinds with wide intervals."""
    import numpy as np

    array = np.asarray(values, float)
    if not array.size or array.min() < 0 or array.max() > 1:
        return NUMBER
    zeros, ones = np.count_nonzero(array == 0), np.count_nonzero(array == 1)
    if zeros + ones == array.size:
        return FLAG
    return GRADE if max(zeros, ones) >= max(2, PILE * array.size) else NUMBER
