"""Recorded sessions and captured requests, for checkouts that have them beside the project."""

from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the recorded data is not beside this checkout")
