"""The report: `Report` is what its notebook calls, and `exhibit` and `Sheet` serve a study's own figures."""

from .document import Report
from .hook import Sheet, exhibit

__all__ = ["Report", "Sheet", "exhibit"]
