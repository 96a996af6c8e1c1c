"""Makes the README's picture from an exhibit of the synergy study: `python -m docs.img.make`."""

from pathlib import Path

from PIL import Image

from experiments.synergy.figures import ancova
from pytest_prereg import Project
from pytest_prereg.report import Sheet, canvas
from pytest_prereg.scoring.verdicts import score

sheet, panels = Sheet(score(Project().study("synergy"))), []
with canvas.styled():
    ancova.draw(sheet)
    for panel, _ in sheet._panels:
        panel.canvas.draw()
        panels.append(Image.frombuffer("RGBA", panel.canvas.get_width_height(), panel.canvas.buffer_rgba()))
image = Image.new("RGB", (sum(panel.width for panel in panels), panels[0].height))
for index, panel in enumerate(panels):
    image.paste(panel, (index * panel.width, 0))
image.quantize(128).save(Path(__file__).with_name("ancova.png"), optimize=True)
