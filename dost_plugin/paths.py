"""Where DOST's own files are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
# A checkout holds config/ and hooks/ beside the package; a wheel carries them inside it.
_DATA = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

CONFIG = _DATA / "config"
HOOKS = _DATA / "hooks"


def home() -> Path:
    """The folder for state: the store, cached vectors and the list of trusted files."""
    return Path(os.environ.get("DOST_HOME") or platformdirs.user_data_dir("dost")).expanduser()
