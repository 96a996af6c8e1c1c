"""Makes the manual's pictures from the studies' exhibits and report: `python -m docs.img.make`."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from experiments.anchoring.figures import spill_by_token
from experiments.latch.figures import spill_by_arm
from experiments.synergy.figures import ancova
from pytest_prereg import Project
from pytest_prereg.report import Sheet, canvas
from pytest_prereg.scoring.verdicts import score

PICTURES = {
    "ancova.png": ("synergy", ancova),
    "spill.png": ("anchoring", spill_by_token),
    "latch.png": ("latch", spill_by_arm),
}

for name, (study, exhibit) in PICTURES.items():
    sheet, panels = Sheet(score(Project().study(study))), []
    with canvas.styled():
        exhibit.draw(sheet)
        for panel, _ in sheet._panels:
            panel.canvas.draw()
            size = panel.canvas.get_width_height()
            panels.append(Image.frombuffer("RGBA", size, panel.canvas.buffer_rgba()))
    image = Image.new("RGB", (sum(panel.width for panel in panels), panels[0].height))
    for index, panel in enumerate(panels):
        image.paste(panel, (index * panel.width, 0))
    image.quantize(128).save(Path(__file__).with_name(name), optimize=True)

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    subprocess.run([sys.executable, "-m", "pytest_prereg", "report", "latch", "--out", folder], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 800}, offline=True)
    page.goto(Path(folder, "report.html").as_uri())
    image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE).save(Path(__file__).with_name("report.png"), optimize=True)
