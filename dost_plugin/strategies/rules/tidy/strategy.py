"""Shrinks a result before it is first sent, when that costs no cache miss.

Three things can happen to a result, in this order:

1. Noise is removed: terminal escapes, redrawn progress frames and a host's own header.
2. It takes a shorter form, if expanding that form gives back the text.
3. If it is still longer than `max_tokens`, and the model can recall it, it is clipped.

Source and diffs are only ever given shorter line numbers.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal, get_args

from dost_plugin.core.conversation import At, Call, Part, Step
from dost_plugin.core.edits import Replace
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.core.tokens import count_tokens
from dost_plugin.reading import (
    clip,
    command,
    is_machine_text,
    is_source,
    printed_files,
    searches,
    source_lines,
)
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.settings.values import Tokens
from dost_plugin.strategies.arrival import CLIPPED, Sections, may_shrink
from dost_plugin.strategies.rules.tidy.forms import checked, group_hits, thin_numbers, unpad_numbers
from dost_plugin.strategies.rules.tidy.json_form import shorten_json
from dost_plugin.strategies.rules.tidy.noise import remove_terminal_noise, shorten_header
from dost_plugin.strategies.rules.tidy.numbering import line_number_blocks, needs_every_number

Form = Literal["numbers", "hits", "json", "headers"]

_LEAST_SAVING = 10  # Tokens that a shorter form must save.
_LEEWAY = 1.1  # Nothing is clipped to save less than a tenth.
_AGENT_REPORTS = ("<task-notification>", "<subagent_notification>")
_DOCUMENT_FILE = re.compile(r"(?i)\w\.(?:mdx?|rst|tex|adoc)(?![\w/.-])")
_LOG_OR_DATA_FILE = re.compile(r"(?i)\.(?:log(?:\.\d+)?|out|output|csv|tsv|jsonl|ndjson)\Z")


class Tidy(Strategy):
    class Settings(StrategySettings):
        """A new result loses its terminal noise, takes a shorter form, and is clipped if it is still long."""

        forms: tuple[Form, ...] = get_args(Form)
        """The shorter forms in use. docs/shrinking.md shows each."""
        clip: bool = True
        """Whether a long result may be clipped. With `false`, shrinking leaves nothing out."""
        max_tokens: Tokens = 6_000
        """A longer result is clipped to this size, if the model can recall it. Source and diffs never are."""

        def overridden(self, settings: object) -> Mapping[str, str]:
            return {} if self.clip else {"max_tokens": "It has no effect, because rules.tidy.clip is false."}

    name = "tidy"
    stage = Stage.ARRIVE

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Replace]:
        unchanged = request.index(_UnchangedParts).places
        for step in request.fresh:
            for part, call in _outputs(step):
                if part.at in unchanged or not self._may_edit(request, part):
                    continue
                if edit := _shrink(request, step, part, call):
                    yield edit
                else:
                    unchanged.add(part.at)

    def _may_edit(self, request: Request, part: Part) -> bool:
        """Whether the part has no edit yet, or only another strategy's full copy, which can be built on."""
        edit = request.view.replacement(part.at)
        if edit is None:
            return True
        if Replace(part.at, "", strategy=self.name).slot in request.view.edits:
            return False
        return edit.faithful and not edit.needs and not edit.urgent


class _UnchangedParts:
    """Remembers the parts that needed no edit, since every step is fresh again when the cache is cold."""

    def __init__(self) -> None:
        self.places: set[At] = set()

    def add(self, step: Step, request: Request) -> None:
        pass


def _outputs(step: Step) -> Iterator[tuple[Part, Call | None]]:
    """Yield each result with its call, and each text in the user's role, where some hosts put output."""
    for call in step.calls:
        if call.result:
            yield call.result, call
    for part in step.parts:
        if part.kind == "user":
            yield part, None


def _shrink(request: Request, step: Step, part: Part, call: Call | None) -> Replace | None:
    if call and not may_shrink(request, call):
        return None
    if call is None and (not is_machine_text(part.text, step) or part.text.startswith(_AGENT_REPORTS)):
        return None

    shown = request.view.text(part)
    sections = Sections.of(shown)
    if "headers" in request.settings.forms:
        sections = replace(sections, header=shorten_header(sections.header))
    output, reason = _shrink_output(request, part, call, sections.output)
    text = replace(sections, output=output).join()
    if text == shown or not text.strip():
        return None
    return Replace(part.at, text, faithful=True, reason=reason or "a shorter form: headers")


def _shrink_output(request: Request, part: Part, call: Call | None, original: str) -> tuple[str, str]:
    """Return the output as it should be sent, and the reason for its last change, if it has any."""
    files = printed_files(call) if call else []
    prints_source = not all(_LOG_OR_DATA_FILE.search(file) for file in files)

    plain = original if prints_source else remove_terminal_noise(original)
    if plain != original and is_source(original):
        plain = original
    text = plain
    reason = "" if plain == original else "terminal noise"

    if call:
        for name, short in _short_forms(request, call, plain, shows_file=bool(files)):
            if short != text and count_tokens(short) + _LEAST_SAVING <= count_tokens(plain):
                text = short
                reason = "a shorter form: " + ("line numbers" if name == "numbers" else name)

    if not prints_source and _is_too_long(request, part, text) and not _names_document(call):
        # The short form of JSON has lines to choose from. Other text is clipped as it came, since the
        # heading of a group of hits could fall into a gap.
        whole = checked(shorten_json(plain), plain) if "json" in request.settings.forms else plain
        clipped = _clip(request, part, whole)
        if clipped != whole and _LEEWAY * count_tokens(clipped) < count_tokens(text):
            return clipped, CLIPPED
    return text, reason


def _short_forms(request: Request, call: Call, text: str, *, shows_file: bool) -> Iterator[tuple[Form, str]]:
    """Yield the text in each form that applies. A form builds on the one before it."""
    forms = request.settings.forms
    if "numbers" in forms and (blocks := line_number_blocks(call, text)):
        short = text
        if not needs_every_number(request, call):
            short = checked(thin_numbers(text, blocks), text)
        if short == text:
            short = checked(unpad_numbers(text, blocks), text)
        text = short
        yield "numbers", text
    if "hits" in forms and (searches(call) or not shows_file):
        grouped = checked(group_hits(text), text)
        if grouped != text and (searches(call) or not is_source(text)):
            text = grouped
            yield "hits", text
    if "json" in forms and not shows_file:
        yield "json", checked(shorten_json(text), text)


def _is_too_long(request: Request, part: Part, text: str) -> bool:
    settings: Tidy.Settings = request.settings
    if not settings.clip or not request.recall_hint(request.history[part.at[0]]):
        return False
    limit = _LEEWAY * settings.max_tokens
    return request.view.size(part) > limit and count_tokens(text) > limit


def _names_document(call: Call | None) -> bool:
    """A project's prose cannot be told from a web page by its text, and there are many ways to print it."""
    script = command(call) if call else None
    return bool(script and _DOCUMENT_FILE.search(script))


def _clip(request: Request, part: Part, text: str) -> str:
    if is_source(text):
        return text
    lines = text.split("\n")
    # A note explains the lines that follow it, so it must not fall into a gap.
    notes = {index for index, line in enumerate(lines) if line.startswith("[DOST: ") and len(line) < 2_000}
    length = len(text) * request.settings.max_tokens // count_tokens(text)
    hint = request.recall_hint(request.history[part.at[0]])
    return clip(text, length, hint, keep=source_lines(lines) | notes)
