"""Runs things from a fresh clone, setting up `.venv` first.

python dev.py dost ARGS...   the `dost` command
python dev.py test [ARGS]    ruff, mypy and pytest; with ARGS, pytest alone
python dev.py quick          the tests that are marked neither `host` nor `slow`
python dev.py bench [NAMES]  the benchmarks
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments, cwd=ROOT):
    if code := subprocess.call([str(PYTHON), "-m", *arguments], cwd=cwd):
        sys.exit(code)


def install(extras):
    """Once for each version of pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extras.encode()).hexdigest()
    stamp = VENV / f"installed-{digest[:12]}"
    if not stamp.exists():
        print("Installing into .venv, which takes a minute or two the first time.", file=sys.stderr)
        if not PYTHON.exists():
            venv.create(VENV, with_pip=True)
        run("pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}")
        stamp.touch()


def main(command="", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit("DOST needs Python 3.11 or later.")
    if command == "dost":
        install("")
        run("dost_plugin", *arguments, cwd=None)
    elif command == "test":
        install("[dev]")
        if not arguments:
            run("ruff", "check", ".")
            run("ruff", "format", "--check", ".")
            run("mypy")
        run("pytest", *(arguments or ("-q", "-rs", "-n", "2", "--durations=25")))
    elif command == "quick":
        install("[dev]")
        run("pytest", "-q", "-n", "auto", "-m", "not host and not slow", *arguments)
    elif command == "bench":
        install("[dev,bench]")
        run("benchmarks", *arguments)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
