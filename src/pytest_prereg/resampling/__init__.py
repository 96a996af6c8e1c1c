"""Firmness and power: a study's frozen rules, called on experiments that are simulated from its runs."""

from .effects import Effect
from .firmness import firmness_of
from .power import power_of

__all__ = ["Effect", "firmness_of", "power_of"]
