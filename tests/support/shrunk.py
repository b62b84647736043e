"""Reads DOST's shorter forms as a model must: from the view's text alone, sharing no code with DOST."""

import json
import re

from dost_plugin.testing import Chat

THINNED = "[DOST: only some lines show their number, as N→]"
POINTER = re.compile(
    r"\[DOST: (?:lines (?P<first>\d+)-(?P<last>\d+)|(?P<count>\d+) lines)"
    r" as in (?P<handle>m\d+)(?:, from `(?P<start>.*)` to `(?P<end>.*)`)?\]"
)


def arriving(*, window=None, tools=(), **rules):
    """A session in which only what happens on arrival changes the view."""
    rules = {"fold": False, "deduplication": False, "tool_selection": False, **rules}
    chat = Chat(settings={"rules": rules, "judgment": {"nudge": False}}, window=window, tools=tools)
    return chat.user("Fix the checkout bug.")


def shown(chat):
    """The results of the next request, without their handles."""
    return [re.sub(r"\n\[m\d+\]\Z", "", result) for result in chat.send().results]


def result_of(command, output, chat=None, **keywords):
    """What the model gets for a shell command that printed this."""
    return shown((chat or arriving()).call("bash", {"command": command}, output, **keywords))[-1]


def build_log(lines, name="step"):
    """A dull log of about 20 tokens a line, no two lines alike."""
    return "\n".join(
        f"[{n}/{lines}] Building object src/{name}_{n}.o in {n * 7 % 900} ms" for n in range(lines)
    )


def with_gutter(text, first=1, gutter="{:6}\t"):
    return "\n".join(gutter.format(n) + line for n, line in enumerate(text.split("\n"), first))


def lines_of(result):
    """Each line as (its number or None, its text)."""
    thinned = result.startswith(THINNED)
    lines, number = [], None
    for line in result.split("\n")[thinned:]:
        if gutter := re.match(r"(\d+)→" if thinned else r" *(\d+)[\t→]", line):
            number, line = int(gutter[1]), line[gutter.end() :]
        else:
            number = number + 1 if thinned and number and not POINTER.fullmatch(line) else None
        lines.append((number, line))
    return lines


def followed(result, by_handle):
    """The lines of a result, with each pointer replaced by what stands at the place that it names."""
    for number, line in lines_of(result):
        if not (pointer := POINTER.fullmatch(line)):
            yield number, line
            continue
        there, first = lines_of(by_handle[pointer["handle"]]), int(pointer["first"] or 0)
        count = int(pointer["count"] or int(pointer["last"]) - first + 1)
        if pointer["start"]:
            [start] = [n for n, (_, text) in enumerate(there) if pointer["start"] in text]
            assert pointer["end"] in there[start + count - 1][1]
        else:
            [start] = [n for n, (own, _) in enumerate(there) if own == first]
        for offset, (_, text) in enumerate(there[start : start + count]):
            yield first + offset if first else None, text


def ungrouped(result):
    lines, path = [], None
    for line in result.split("\n"):
        if re.fullmatch(r"(C:)?[^\s:]+[./][^\s:]+:", line):
            path = line[:-1]
        elif path and (gutter := re.match(r"\d+([:-])", line)):
            lines.append(path + gutter[1] + line)
        else:
            path = path if line == "--" else None
            lines.append(line)
    return "\n".join(lines)


def json_of(result):
    def table(found):
        template, rows = found[2], found[3].split("\n")[:-1]
        assert len(rows) == int(found[1])
        return ",".join(_filled(template, iter(json.loads(f"[{row}]"))) for row in rows)

    result = result.removeprefix("[DOST: JSON shown without its indentation]\n")
    text = re.sub(r'(?s)"""\n(.*?)\n"""', lambda block: json.dumps(block[1]), result)
    text = re.sub(
        r"\n\[DOST: (\d+) objects (.*); each line fills the _ in order\]\n((?:[^\],\n].*\n)+)", table, text
    )
    before, note, inner = text.partition("[DOST: a string of this JSON:]")
    if note:
        value, end = json.JSONDecoder().raw_decode(inner)
        text = before + json.dumps(json.dumps(value)) + inner[end:]
    return json.loads(text)


def _filled(template, cells):
    blanks_and_strings = r'"(?:[^"\\]|\\.)*"|_'
    return re.sub(blanks_and_strings, lambda m: json.dumps(next(cells)) if m[0] == "_" else m[0], template)
