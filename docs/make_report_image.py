"""Draws images/report.png, from a replay of the example session with the default settings.

From the repository's root: python -m docs.make_report_image. It needs Chromium.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.browsers import chromium

DOCS = Path(__file__).parent
EXAMPLE = DOCS.parent / "examples" / "debugging-session.json"
WIDTH = 1280
INSPECTOR_HEIGHT = 640


def write_report(folder: Path) -> Path:
    """Replay the example in an empty home, so that nobody's own settings change the picture."""
    page = folder / "report.html"
    env = {name: value for name, value in os.environ.items() if not name.startswith(("DOST_", "XDG_"))}
    command = [sys.executable, "-m", "dost_plugin", "replay", EXAMPLE, "--html", page]
    subprocess.run(command, cwd=folder, env={**env, "HOME": str(folder), "TZ": "UTC"}, check=True)
    return page


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        tab = browser.new_page(viewport={"width": WIDTH, "height": 900}, timezone_id="UTC")
        tab.goto(write_report(Path(folder)).as_uri())
        tab.wait_for_selector("#context svg")
        height = tab.locator("#inspector").bounding_box()["y"] + INSPECTOR_HEIGHT
        area = {"x": 0, "y": 0, "width": WIDTH, "height": height}
        tab.screenshot(path=DOCS / "images" / "report.png", full_page=True, clip=area)
