"""False passes, firmness, power and looks: a study's rules, called on simulated experiments."""

from .effects import Effect
from .false_passes import false_passes_of
from .firmness import each_firmness, firmness_of
from .power import power_of

__all__ = ["Effect", "each_firmness", "false_passes_of", "firmness_of", "power_of"]
