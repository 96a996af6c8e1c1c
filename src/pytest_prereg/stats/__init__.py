"""Tests and intervals for rules. Each works on one number for each unit, and gives labelled figures."""

from .family import holm
from .resampled import bootstrap, iqm, permutation
from .samples import Interval
from .student import TTest, one_sample, paired, tost, welch

__all__ = [
    "Interval",
    "TTest",
    "bootstrap",
    "holm",
    "iqm",
    "one_sample",
    "paired",
    "permutation",
    "tost",
    "welch",
]
