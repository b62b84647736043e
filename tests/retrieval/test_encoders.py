import os
import socket
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from dost_plugin.api import Dost
from dost_plugin.core.errors import DostError
from dost_plugin.providers.formats.base import function_schema
from dost_plugin.retrieval import catalogue as catalogues
from dost_plugin.retrieval import encoders, files
from dost_plugin.retrieval.encoders import Encoders
from dost_plugin.retrieval.passages import search
from dost_plugin.retrieval.vector_cache import embed
from dost_plugin.testing import Chat
from tests.support.encoders import MODELS, minilm, static_model
from tests.support.tools import catalogue

pytestmark = [pytest.mark.slow, pytest.mark.encoders]


@pytest.fixture(params=[minilm, static_model])
def model(request):
    return request.param()


class Counting:
    def __init__(self, encoder):
        self.key, self.texts, self._encoder = encoder.key, [], encoder
        self.may_go = threading.Event()
        self.may_go.set()

    def encode(self, texts):
        assert self.may_go.wait(30)
        self.texts += texts
        return self._encoder.encode(texts)


@pytest.fixture
def counting(tmp_path):
    return Counting(Encoders(tmp_path, print).wait(minilm()))


def python(code, **env):
    return subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, **env}, capture_output=True, text=True, timeout=120
    )


def test_a_tool_is_found_by_meaning_alone(model):
    def offered(encoder):
        rules, judgment = {"tool_selection": {"encoder": encoder}}, {"recall": {"encoder": "off"}}
        dost = Dost({"preset": "dost", "rules": rules, "judgment": judgment})
        dost.warm_up()
        body = {
            "tools": catalogue(),
            "messages": [{"role": "user", "content": "Will it rain or snow in Oslo?"}],
        }
        return [tool["function"]["name"] for tool in dost.before_request(body, session=encoder)["tools"]]

    assert "get_weather" in offered(model)
    assert "get_weather" not in offered("off")


def test_recall_finds_by_meaning_alone(model):
    def recalled(encoder):
        chat = Chat(settings={"judgment": {"recall": {"encoder": encoder}}}).user("Go.")
        chat.dost.warm_up()
        chat.call("bash", {"command": "./nightly"}, "Login failed: the password has expired.").send()
        return chat.dost.call_tool("recall", {"query": "authentication credentials problem"}, chat.session)

    assert "password" in recalled(model) and "password" not in recalled("off")


def test_a_passage_is_found_in_other_words_and_unrelated_ones_are_not(model, tmp_path):
    encoder = Encoders(tmp_path, print).wait(model)
    passages = [
        "The invoice total was rounded wrongly.",
        "Login failed: the password has expired.",
        "",
        "\ud83d",
    ]
    assert search(passages, "authentication credentials problem", encoder, 5) == [1]
    assert search(passages, "authentication credentials problem", None, 5) == []
    assert search(passages, "penguins swimming in Antarctica", encoder, 5) == []
    assert search(["zzxq_fp qzwyx"], "zzyzx qwfp", encoder, 5) == []
    assert list(tmp_path.iterdir()) == []


def test_a_cached_hub_model_loads_offline_without_pytorch():
    minilm()
    done = python(
        "import sys, pathlib; from dost_plugin.retrieval.encoders import *\n"
        "encoder = Encoders(pathlib.Path.home(), print).wait(TOOL_ENCODER)\n"
        "print(encoder.encode(['a']).shape, 'torch' in sys.modules)",
        HF_HUB_CACHE=str(MODELS),
    )
    assert done.stdout.strip() == "(1, 384) False", done.stderr


def test_no_request_waits_for_a_download_and_the_user_hears_of_it_once(tmp_path, monkeypatch):
    found, started, finish, told = files.on_disk(minilm()), threading.Event(), threading.Event(), []

    def download(name):
        started.set()
        finish.wait(30)
        return found

    monkeypatch.setattr(files, "download", download)
    loader = Encoders(tmp_path, told.append)
    assert loader.get("example/slow") is None
    assert started.wait(30)
    assert [loader.get("example/slow") for _ in range(3)] == [None] * 3
    finish.set()
    assert loader.wait("example/slow") is Encoders(tmp_path, told.append).get("example/slow") is not None
    assert len(told) == 1


def test_a_failed_download_is_told_once_and_not_retried_for_a_day(tmp_path, monkeypatch):
    tries, told = [], []

    def download(name):
        tries.append(name)
        raise DostError("no network")

    monkeypatch.setattr(files, "download", download)
    for _ in range(3):
        loader = Encoders(tmp_path, told.append)
        assert loader.wait("example/absent") is None
        assert loader.get("example/absent") is None
        assert "no network" in loader.problem("example/absent")
    assert (len(tries), len(told)) == (1, 1)
    monkeypatch.setattr(encoders, "RETRY_AFTER", -1)
    Encoders(tmp_path, told.append).wait("example/absent")
    assert len(tries) == 2


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "no such folder"),
        ([], "must hold tokenizer.json"),
        (["tokenizer.json", "model.onnx"], "not available"),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, contents, cause):
    folder, told = tmp_path / "model", []
    if contents is not None:
        folder.mkdir()
        for name in contents:
            (folder / name).write_text("damaged")
    assert Encoders(tmp_path, told.append).wait(str(folder)) is None
    assert [cause in text for text in told] == [True]


def test_the_process_exits_during_a_stalled_download():
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(60)
        code = "import pathlib; from dost_plugin.retrieval.encoders import *\n"
        code += "Encoders(pathlib.Path.home(), print).get('example/stalled'); input()"
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        env |= {"HF_HUB_OFFLINE": "0", "HF_HUB_ETAG_TIMEOUT": "600"}
        with subprocess.Popen(
            [sys.executable, "-c", code], env=os.environ | env, stdin=subprocess.PIPE
        ) as child:
            try:
                with hub.accept()[0]:
                    child.communicate(b"\n", timeout=60)
            finally:
                child.kill()
        assert child.returncode == 0


def test_the_process_exits_cleanly_while_tools_are_embedded():
    done = python(
        "import pathlib; from dost_plugin.retrieval import catalogue as c, encoders as e\n"
        f"name, home = {minilm()!r}, pathlib.Path.home(); e.Encoders(home, print).wait(name)\n"
        "c.INDEXING_SECONDS = 0.3; tools = [c.Schema(f't{n}', 'word ' * 50, {}, 1) for n in range(5000)]\n"
        "print(c.Catalogue(tools).ready_encoder(e.Encoders(home, print), name))"
    )
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "None", "")


def test_keywords_serve_until_a_large_catalogue_is_embedded(counting, tmp_path, monkeypatch):
    loader = Encoders(tmp_path, print)
    monkeypatch.setattr(loader, "get", lambda name: counting)
    monkeypatch.setattr(catalogues, "INDEXING_SECONDS", 0)
    index = catalogues.Catalogue([function_schema({"name": "get_weather"}, {})])
    counting.may_go.clear()
    assert index.ready_encoder(loader, "any") is None
    counting.may_go.set()
    loader.patient = True
    assert index.ready_encoder(loader, "any") is counting


def test_only_new_texts_are_embedded_and_the_cache_is_private(counting, tmp_path):
    first = embed(["one", "two"], counting, tmp_path)
    second = embed(["two", "three", "one"], counting, tmp_path)
    assert counting.texts == ["one", "two", "three"]
    assert (second[[2, 0]] == first).all()
    if os.name == "posix":
        assert stat.S_IMODE((tmp_path / "vectors.sqlite3").stat().st_mode) == 0o600
    counting.key = "another model"
    embed(["one"], counting, tmp_path)
    assert counting.texts[3:] == ["one"]


def test_a_damaged_or_unwritable_cache_only_costs_time(counting, tmp_path):
    path = tmp_path / "vectors.sqlite3"
    path.write_bytes(b"not a database" * 100)
    assert embed(["one"], counting, tmp_path).shape == (1, 384)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM vectors").fetchone() == (1,)
    assert embed(["one"], counting, path / "below a file").shape == (1, 384)
