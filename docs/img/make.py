"""Makes the README's figure from the report's own panels: `python docs/img/make.py`."""

import io
from pathlib import Path

from PIL import Image

from pytest_prereg.report import Report

blocks = Report("synergy")["synergy"].figures().blocks
panels = [
    Image.open(io.BytesIO(b.png)) for b in blocks if getattr(b, "alt", "").startswith("H_s^log against H")
]
image = Image.new("RGB", (sum(panel.width for panel in panels), panels[0].height))
for index, panel in enumerate(panels):
    image.paste(panel, (index * panel.width, 0))
image.quantize(128).save(Path(__file__).with_name("ancova.png"), optimize=True)
