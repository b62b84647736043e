import gzip
import json

import pytest
from click.testing import CliRunner

from dost_plugin.cli import main
from tests.support.encoders import minilm
from tests.support.tools import catalogue, tool

TOOLS = catalogue()
FUNCTIONS = [each["function"] for each in TOOLS]
MCP = {"result": {"tools": [{"name": f["name"], "inputSchema": f["parameters"]} for f in FUNCTIONS]}}


def run(tmp_path, data, *arguments, query="city"):
    (tmp_path / "tools.json").write_bytes(data if isinstance(data, bytes) else data.encode())
    arguments = arguments if "--encoder" in arguments else ("--encoder", "off", *arguments)
    return CliRunner().invoke(main, ["tools", query, "--from", str(tmp_path / "tools.json"), *arguments])


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(TOOLS, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps({"tools": TOOLS}).encode("utf-16"),
        json.dumps({"tools": [{"name": f["name"], "input_schema": f["parameters"]} for f in FUNCTIONS]}),
        json.dumps({"body": {"tools": TOOLS}}) + "\n\n" + json.dumps({"body": {}}) + '\n{"cut',
        gzip.compress(json.dumps(TOOLS).encode()),
        json.dumps(MCP),
        f"event: message\ndata: {json.dumps(MCP)}\n\n",
    ],
    ids=["catalogue", "utf-16", "anthropic", "captures", "gzip", "mcp", "mcp-events"],
)
def test_every_kind_of_file_is_ranked_with_its_parameters(tmp_path, data):
    best = json.loads(run(tmp_path, data, "--json").stdout)["ranking"][0]
    assert (best["name"], best["sent"], best["vector"]) == ("get_weather", True, None)
    assert best["bm25"] > 0


@pytest.mark.encoders
def test_the_table_shows_both_scores_and_the_pinned_tools(tmp_path):
    data = json.dumps([*TOOLS, tool("bash", "Run")])
    lines = run(tmp_path, data, "--encoder", minilm(), query="weather").stdout.splitlines()
    _, name, _, bm25, vector, _, sent = lines[1].split()
    assert (name, sent) == ("get_weather", "yes")
    assert min(float(bm25), float(vector)) > 0.3
    assert "Pinned, so always sent: bash" in lines


@pytest.mark.encoders
def test_a_missing_encoder_is_named_and_keywords_serve(tmp_path):
    result = run(tmp_path, json.dumps(TOOLS), "--encoder", str(tmp_path / "absent"))
    assert "no such folder" in result.stderr
    assert "get_weather" in result.stdout.splitlines()[1]


def test_a_name_cannot_drive_the_terminal(tmp_path):
    assert r"\x1b[2J[red]" in run(tmp_path, json.dumps([tool("\x1b[2J[red]", "city")])).stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "not valid JSON"),
        ('[{"name": "a"', "not valid JSON"),
        (b"\xff\x00\xfe", "not valid JSON"),
        (gzip.compress(b"[]", mtime=0)[:12], "cannot be unpacked"),
        ("[1]", "holds no tools"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, data, cause):
    result = run(tmp_path, data)
    assert result.exit_code == 1
    assert cause in result.stderr
