"""What `dost doctor` says of pi."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from dost_plugin.hosts.pi.install import installed, loader
from dost_plugin.reports.live.finding import Finding

_MEND = "Run `dost install pi`."


def check(project: Path) -> Iterator[Finding]:
    places = installed()
    if places is None:
        if shutil.which("pi"):
            yield Finding("warning", "pi", "The extension is not installed.", _MEND)
    elif missing := [place for place in places.values() if not Path(place).is_file()]:
        yield Finding("problem", "pi", f"{loader()} needs {missing[0]}, which is not there.", _MEND)
    else:
        yield Finding("ok", "pi", f"Requests pass through the extension {loader()}, with no proxy.")
        yield Finding(
            "note",
            "pi",
            "They go around DOST under `pi --no-extensions`, where `pi config` has it switched off, "
            "and with a model on Google's, Mistral's, Bedrock's or pi's own API.",
        )
