"""What the tests of replay and the report share: sessions to replay, and a look inside a page."""

import base64
import gzip
import json
import re
from pathlib import Path

from tests.support.live import dost

DEBUGGING = Path(__file__).parents[2] / "examples" / "debugging-session.json"


def replayed(*arguments):
    return dost("replay", *map(str, arguments))


def step(name, arguments, output, id):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": output},
    ]


def read_twice(text):
    """The second read differs, so the preset dcp removes the first."""
    reads = (
        step("read", {"path": text}, f"{text} copy_{id}_only\n" + f"words{id} " * 500, id) for id in "ab"
    )
    return [{"role": "user", "content": text}, *(message for read in reads for message in read)]


def sessions_in(page):
    """Each session's data, unpacked."""
    blocks = re.findall(r'id="session-\d+">([^<]*)<', Path(page).read_text("utf-8"))
    return [
        json.loads(block if block[0] == "{" else gzip.decompress(base64.b64decode(block))) for block in blocks
    ]


def overview_in(page):
    return json.loads(re.search(r'id="overview">([^<]*)<', Path(page).read_text("utf-8"))[1])
