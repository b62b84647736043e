import re
import runpy
import sys

import pytest

from tests.support.docs import ROOT

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("library", ["langchain", "pydantic_ai", "openai_agents", "openai_client"])
def test_an_example_runs_with_no_key(library, monkeypatch, capsys):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / f"with_{library}.py"))
    answer, sizes = capsys.readouterr().out.splitlines()[-2:]
    assert answer == "Parcel P1-17 went to Delft."
    logs, largest_request = (int(number.replace(",", "")) for number in re.findall(r"\d[\d,]+", sizes))
    assert largest_request < 0.6 * logs


@pytest.mark.parametrize(
    ("adapter", "package", "extra"),
    [
        ("langchain", "langchain", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_a_missing_framework_gets_an_error_that_names_the_extra(adapter, package, extra, monkeypatch):
    for name in list(sys.modules):
        if name.startswith(f"dost_plugin.hosts.{adapter}") or name.partition(".")[0] == package:
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=re.escape(f'pip install --upgrade ".[{extra}]"')):
        __import__(f"dost_plugin.hosts.{adapter}")
    assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text(encoding="utf-8")
