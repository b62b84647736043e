"""For each form that claims to lose nothing, the original is rebuilt from the view."""

import gzip
import json
import random
import re

import pytest

from tests.support.chats import WORDS, compress
from tests.support.shared import SHARED, needs_shared
from tests.support.shrunk import (
    POINTER,
    THINNED,
    arriving,
    followed,
    json_of,
    lines_of,
    shown,
    ungrouped,
    with_gutter,
)

AWKWARD = (
    "",
    "\t}",
    "7→x",
    "12\tcell",
    "3: item",
    "--",
    "a.py:3:x",
    "[DOST: hello]",
    "<system-reminder>",
    "  \r",
)


def code(rng, lines):
    return [
        rng.choice(AWKWARD)
        if rng.random() < 0.1
        else "\t" * rng.randrange(3)
        + f"{rng.choice(WORDS)}_{rng.randrange(10**6)} = charge(total, größe) + fee"
        for _ in range(lines)
    ]


def views(tool, arguments, outputs):
    """Nearly all must take a shorter form, or rebuilding them would prove nothing."""
    chat = arriving(repeats=False, window=10**6)
    for number, output in enumerate(outputs):
        chat.call(tool, {**arguments, "try": number}, output)
    results = shown(chat)
    assert (
        sum(len(view) < len(output) for view, output in zip(results, outputs, strict=True))
        > len(outputs) * 0.7
    )
    return results


@pytest.mark.parametrize("gutter", ["{:6}\t", "{:6}→", "{}\t", "{}: ", "{:05}| "])
def test_thinned_numbers(gutter):
    rng = random.Random(gutter)
    reads = [
        with_gutter("\n".join(code(rng, rng.randrange(40, 120))), rng.randrange(1, 999), gutter)
        for _ in range(20)
    ]
    for view, read in zip(views("read", {"path": "a.py"}, reads), reads, strict=True):
        assert view.startswith(THINNED)
        assert "\n".join(gutter.format(number) + line for number, line in lines_of(view)) == read


def test_unpadded_numbers():
    rng = random.Random(1)
    reads = [
        with_gutter("\n".join(code(rng, rng.randrange(9, 80))), rng.randrange(1, 999)) for _ in range(20)
    ]
    for view, read in zip(views("bash", {"command": "nl -ba a.py"}, reads), reads, strict=True):
        assert re.sub(r"(?m)^\d+", lambda number: number[0].rjust(6), view) == read


def test_grouped_hits():
    rng = random.Random(2)

    def hits():
        for _ in range(rng.randrange(3, 9)):
            path = rng.choice(
                ["src/shop/cart.py", "./db/2024-01-05-init.sql", "C:\\shop\\a.cs", "lib/x-1-y/Makefile"]
            )
            for number, line in enumerate(code(rng, rng.randrange(1, 12)), rng.randrange(1, 500)):
                mark = rng.choice("::-")
                yield f"{path}{mark}{number}{mark}{line}"
            yield from rng.choice([[], [], ["--"], ["grep: a.bin: binary file matches"]])

    searches = ["\n".join(hits()) for _ in range(60)]
    assert list(map(ungrouped, views("bash", {"command": "grep -rn -C1 total"}, searches))) == searches


def test_json():
    rng = random.Random(6)
    cells = [None, True, 0, -1.5, 10**20, "", "_", "1", 'a "b", c\n', "größe", [], [1, {"_": 2}], {}]

    def record():
        where = {"city": rng.choice(WORDS), "country": "NO", "floor": rng.choice(cells)}
        extra = {"note_": rng.choice(cells)} if rng.random() < 0.1 else {}
        return {
            "identifier": rng.randrange(999),
            "state": rng.choice(cells),
            "_": "_",
            "where": where,
            **extra,
        }

    def answer():
        records = [record() for _ in range(rng.randrange(8, 30))]
        text = "\n".join(line for line in code(rng, 12) if "\r" not in line)
        return rng.choice([records, {"items": records, "log": text}, {"text": json.dumps(records), "ok": 1}])

    answers = [answer() for _ in range(60)]
    texts = [json.dumps(value, indent=rng.choice([None, 2])) for value in answers]
    assert [json.dumps(json_of(view)) for view in views("orders", {}, texts)] == list(
        map(json.dumps, answers)
    )


@pytest.mark.parametrize("seed", range(4))
def test_pointers_through_edits_rewrites_and_restarts(seed):
    rng = random.Random(seed)
    chat, pointers = arriving(), 0
    file = [line for line in code(rng, 160) if not re.match(r"\d|<", line)]
    file[::9] = [""] * len(file[::9])
    truth = {}
    for number in range(2, 26):
        file[rng.randrange(len(file))] = f"added_{number} = refund(total) + offset"
        first = rng.randrange(100)
        lines = file[first : first + rng.randrange(20, 70)]
        if rng.random() < 0.6:
            chat.call("read", {"path": "a.py", "offset": first + 1}, with_gutter("\n".join(lines), first + 1))
            truth[chat.messages[-1]["tool_call_id"]] = list(enumerate(lines, first + 1))
        else:
            chat.call("bash", {"command": f"sed -n {first + 1},{first + len(lines)}p a.py"}, "\n".join(lines))
            truth[chat.messages[-1]["tool_call_id"]] = [(None, line) for line in lines]
        if number in (12, 20):
            chat.send()
            assert compress(chat, "m2", f"m{number - 4}").startswith("Compressed")
        if rng.random() < 0.2:
            chat.restart().now += 7_200

        results = {m["tool_call_id"]: m["content"] for m in chat.send().messages if m["role"] == "tool"}
        parts = {key: re.match(r"(?s)(.*?)\n\[(m\d+)\]", text) for key, text in results.items()}
        by_handle = {part[2]: part[1] for part in parts.values()}
        for key in parts.keys() & truth.keys():
            assert list(followed(parts[key][1], by_handle)) == truth[key]
        pointers += len(POINTER.findall(chat.send().results[-1]))
    assert pointers > 2


def words_and_numbers(text):
    return set(re.findall(r"\w+", text))


def odd_output(rng):
    """Text that resembles, piece by piece, everything that a form or the removal of noise looks for."""
    word, number = rng.choice(WORDS), rng.randrange(1, 99)
    return rng.choice(
        [
            with_gutter("\n".join(code(rng, 30)), number, rng.choice(["{}: ", "{}\t", "{:6}\t", "{}:"])),
            "\r".join(f"{n},{word},{n * 3}%" for n in range(number)),
            "\r".join(f"Week {n} {n * 3}%" for n in range(30)),
            "\n".join(f"{word} {n}%|███| {n}/99 loss={rng.random():.3f}" for n in range(number)),
            "\n".join(
                f"src/{word}.py{rng.choice(':-')}{n}{rng.choice(':-')}{line}"
                for n, line in enumerate(code(rng, 20))
            ),
            json.dumps(
                [{word: rng.randrange(999), "state": rng.choice(WORDS)} for _ in range(number)], indent=2
            ),
            f"{word}.sh: {number}: make\r: not found",
            "\n".join(code(rng, 10)),
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_below_the_limit_no_word_or_number_of_a_generated_output_is_missing(seed):
    rng = random.Random(seed)
    chat = arriving(window=10**6)
    outputs = ["\n".join(odd_output(rng) for _ in range(rng.choice([1, 1, 2, 3]))) for _ in range(100)]
    for number, output in enumerate(outputs):
        program = rng.choice(["./report", "grep -rn x", "cat -n", "curl", "tail"])
        chat.call("bash", {"command": f"{program} part{number}"}, output)
    results = shown(chat)
    assert sum(map(str.__ne__, results, outputs)) > 10
    for result, output in zip(results, outputs, strict=True):
        assert words_and_numbers(output) <= words_and_numbers(result)


def recorded_calls(seed):
    paths = sorted((SHARED / "sessions").glob("*.json.gz"))
    for path in random.Random(seed).sample(paths, 6):
        calls = {}
        for message in json.loads(gzip.decompress(path.read_bytes()))["messages"][:160]:
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls") or ()}
            if message["role"] == "tool" and isinstance(message["content"], str):
                call = calls[message["tool_call_id"]]
                yield call["name"], call["arguments"], message["content"]


@needs_shared
@pytest.mark.parametrize("seed", range(2))
def test_real_outputs_can_be_rebuilt_from_the_view(seed):
    calls = [call for call in recorded_calls(seed) if call[2].strip() and not re.search("[\x1b\r]", call[2])]
    chat = arriving(repeats=False, tidy={"clip": False, "forms": ["numbers", "hits"]}, window=10**7)
    for call in calls:
        chat.call(*call)
    changed = [(view, call[2]) for view, call in zip(shown(chat), calls, strict=True) if view != call[2]]
    assert len(changed) > 10
    for view, output in changed:
        if THINNED in view:
            numbered = re.findall(r"(?m)^ *(\d+)(?:\t|→|: |\| )(.*)", output)
            assert {(int(number), line) for number, line in numbered} <= set(
                lines_of(view[view.index(THINNED) :])
            )
        else:
            assert words_and_numbers(output) == words_and_numbers(view)
