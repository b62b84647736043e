"""Stores that released versions wrote must stay readable."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from dost_plugin import Dost, Fold, RewriteReason, WaitReason
from dost_plugin.store.base import FORMAT_VERSION
from tests.support.agent import source
from tests.support.provider import check


@pytest.mark.parametrize("version", [*range(1, FORMAT_VERSION + 1), "1-without-sizes", "1-by-0.2.0"])
def test_a_store_of_each_format_opens_and_its_session_goes_on(version):
    folder, store = (
        Path(__file__).parent / f"fixtures/format-{version}",
        Path(os.environ["DOST_HOME"], "store"),
    )
    store.mkdir(parents=True)
    shutil.copyfile(folder / "dost.sqlite3", store / "dost.sqlite3")
    session = json.loads(gzip.decompress((folder / "session.json.gz").read_bytes()))
    notices = []
    dost = Dost(session["settings"], clock=lambda: session["time"], notify=notices.append)

    journal = dost.journal(session["id"])
    assert len(journal.records()) == (18 if version == "1-by-0.2.0" else 17)
    assert journal.record().usage.input > 0
    reasons = [reason for record in journal.records() for reason in (record.rewrite, record.wait) if reason]
    assert {type(reason) for reason in reasons} == {RewriteReason, WaitReason}
    edits = journal.edits(journal.archive().history(journal.record().tip)).values()
    assert {edit.strategy for edit in edits if isinstance(edit, Fold)} == {"fold", "compress"}
    assert source("file0") in dost.call_tool("recall", {"handle": "m2"}, session["id"])

    text = check(dost.before_request(session["body"], "messages", session["id"]), "messages").text
    assert "The parser is at fault." in text
    assert "Use tabs in the Makefile." in text
    assert source("file10") not in text
    assert not notices
