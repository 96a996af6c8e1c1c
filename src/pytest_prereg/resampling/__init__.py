"""Firmness and power: a study's frozen rules, called on experiments that are simulated from its runs."""

from .effects import Effect
from .firmness import each_firmness, firmness_of
from .power import power_of

__all__ = ["Effect", "each_firmness", "firmness_of", "power_of"]
