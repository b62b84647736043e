"""The wheel holds all that DOST needs, away from the checkout."""

import json
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.hosts import host_env, run_host

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_replays_and_installs_into_each_host(tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))) as wheel:
        wheel.extractall(site)
    project.mkdir()
    env = host_env(tmp_path / "home", PYTHONPATH=str(site))

    def dost(*arguments):
        return run_host([sys.executable, "-m", "dost_plugin", *arguments], env, project).stdout

    figures = dost("replay", ROOT / "examples" / "debugging-session.json", "--json", "--html", "report.html")
    assert json.loads(figures)["share_of_bill_saved"] > 0
    assert "March invoices" in (project / "report.html").read_text(encoding="utf-8")

    dost("install", "opencode")
    [(plugin, _)] = json.loads((project / "opencode.json").read_text(encoding="utf-8"))["plugin"]
    assert site.as_posix() in plugin
    assert (site / "dost_plugin" / "_data" / "hooks" / "opencode" / "dost.js").is_file()

    for host in ("claude", "codex", "pi"):
        dost("install", host)
        written = (file for file in (tmp_path / "home" / f".{host}").rglob("*") if file.is_file())
        assert any("dost" in file.read_text(encoding="utf-8") for file in written)
        dost("uninstall", host)
