import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def blocks(page, language):
    """The fence and the text of each code block."""
    return re.findall(rf"(?ms)^(`{{3,}}){language}\n(.*?)^\1$", (DOCS / page).read_text(encoding="utf-8"))
