"""The manual's site, which `make docs` builds. A broken link or anchor fails the build."""

import sys
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "pytest-prereg"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "from_code"]

myst_heading_anchors = 3
smartquotes = False  # or --option would get a dash
highlight_language = "text"
default_role = "code"  # docstrings put code between single backticks

autodoc_member_order = "bysource"
autodoc_typehints = "none"
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"  # it has its own scripts and uses the system's fonts, so the site needs no network
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False
