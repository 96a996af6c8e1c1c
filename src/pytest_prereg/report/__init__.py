"""The report: `Report` is what its notebook calls, and the rest serve a study's exhibits."""

from ..rules.trace import Check
from .document import Report
from .exhibits import Sheet, exhibit

__all__ = ["Check", "Report", "Sheet", "exhibit"]
