"""Renders a view as a request body.

The body shares nothing mutable with the host's request or with DOST's state, so the caller may change it.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dost_plugin.core.conversation import Json, Part, Schema, Step
from dost_plugin.core.edits import Fold, Replace
from dost_plugin.core.view import FOLDED_RESULT, View
from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.cache_markers import MARKER, without_marker
from dost_plugin.providers.formats.content import clone
from dost_plugin.providers.formats.parsing import Body

StepMessages = dict[int, list[Json]]
"""The messages that are sent for each step, by the step's index."""


class JsonTemplate:
    """A JSON value that is copied on every request. Knowing its shape makes that quicker than `clone`."""

    def __init__(self, value: Any) -> None:
        """Take the value over. Nobody may change it afterwards."""
        self._containers: list[Any] = [value]
        self._links: list[tuple[int, Any, int]] = []
        # The list grows while the loop runs, so this visits every dict and list, breadth first.
        for parent, container in enumerate(self._containers):
            items = container.items() if isinstance(container, dict) else enumerate(container)
            for key, item in items:
                if isinstance(item, dict | list):
                    self._links.append((parent, key, len(self._containers)))
                    self._containers.append(item)

    def copy(self) -> Any:
        copies = [container.copy() for container in self._containers]
        for parent, key, child in self._links:
            copies[parent][key] = copies[child]
        return copies[0]


@dataclass(slots=True)
class _RenderedStep:
    step: Step
    edits: object
    """All that decides how the step looks, besides the step itself."""
    messages: JsonTemplate


class Renderer:
    """Renders one conversation's views. A step or tool is rendered once, and copied until it changes."""

    def __init__(self) -> None:
        self._steps: dict[int, _RenderedStep] = {}
        # By the id of the schema. The entry holds the schema, so that its id is not reused.
        self._host_tools: dict[int, tuple[Schema, JsonTemplate]] = {}

    def render(self, body: Body, view: View, rewritten_from: int | None = None) -> Json:
        """Return the body to send. If this request is a rewrite, give the first step that it changes."""
        format = body.format
        field = format.history_field
        out = {name: None if name in (field, "tools") else clone(value) for name, value in body.json.items()}
        preamble = clone(body.preamble)
        for fold in view.folds:
            if fold.system:
                format.append_to_system_prompt(out, preamble, fold.system)
        self._render_tools(body, view, out)

        steps = self._render_steps(format, view)
        for index, schemas in view.loaded.items():
            search_result = view.search_result(view.history[index])
            format.load_tools(steps[index], search_result, self._definitions(format, schemas))
        fold_holders = _place_fold_texts(format, view, steps)
        for step in view.steps:
            if step.thinking and step.index < view.thinking_from:
                format.drop_thinking(steps[step.index])
        if view.folds:
            steps = dict(sorted(steps.items()))
            _adjust_kept_steps(body, view, steps)

        out[field] = preamble + [message for messages in steps.values() for message in messages]
        if isinstance(body.json[field], str) and out[field] == body.messages:
            out[field] = body.json[field]
        if out != body.json:
            unchanged = [] if rewritten_from is None else [index for index in steps if index < rewritten_from]
            stable_steps = [steps[index] for index in (*unchanged[-1:], *fold_holders[-1:])]
            format.finish(out, body.json, stable_steps)
        return out

    def _render_steps(self, format: Format, view: View) -> StepMessages:
        replacements = defaultdict(list)
        for edit in view.edits.values():
            if isinstance(edit, Replace):
                replacements[edit.position].append(edit)
        last = view.history[-1]
        user_texts = _user_texts(view)
        rendered = {}
        for step in view.steps:
            index = step.index
            user_text = user_texts.get(index, "")
            additions = view.additions.get(index)
            edits = (view.has_handle(step), replacements.get(index), additions, user_text, step is last)
            entry = self._steps.get(index)
            if entry is None or entry.step is not step or entry.edits != edits:
                entry = _RenderedStep(step, edits, JsonTemplate(_render_step(format, view, step, user_text)))
            rendered[index] = entry
        self._steps = rendered
        return {index: entry.messages.copy() for index, entry in rendered.items()}

    def _render_tools(self, body: Body, view: View, out: Json) -> None:
        format = body.format
        listed = format.listed_tools(body.json)
        # The parser makes new schemas whenever the host's list changes.
        self._host_tools = {
            id(schema): self._host_tools.get(id(schema)) or (schema, JsonTemplate(clone(tool)))
            for schema, tool in zip(view.head.tools, listed, strict=False)
        }
        declared_elsewhere = {id(schema) for schema in view.head.tools[len(listed) :]}
        tools = self._definitions(format, (tool for tool in view.tools if id(tool) not in declared_elsewhere))
        if view.defers and view.head.late_tools == "search":  # a reference needs a definition to point to
            for tool in self._definitions(format, view.hidden):
                tools.append({**without_marker(tool), "defer_loading": True})

        # A cache marker on a tool that is not sent moves to the last tool that can carry it.
        marker = next((tool[MARKER] for tool in listed if MARKER in tool), None)
        if marker and not any(MARKER in tool for tool in tools):
            markable = [tool for tool in tools if not tool.get("defer_loading")]
            if markable:
                markable[-1][MARKER] = clone(marker)
        format.set_tools(out, body.json, tools)

    def _definitions(self, format: Format, schemas: Iterable[Schema]) -> list[Json]:
        """Return the host's tools as the host wrote them, and DOST's own in the same format."""
        definitions = []
        for schema in schemas:
            entry = self._host_tools.get(id(schema))
            definitions.append(entry[1].copy() if entry else clone(format.write_tool(schema)))
        return definitions


def without_thinking(body: Body, until: int | None = None) -> Json:
    """Return the original request without the thinking that was signed against DOST's views.

    `until` is the number of messages, from the start, that have such thinking. By default all of them do.
    """
    format = body.format
    out = dict(body.json)
    if format.binds_thinking(out) and any(map(format.signed_thinking, body.messages[:until])):
        signed = [dict(message) for message in body.messages[:until]]
        later = body.messages[len(signed) :]
        format.drop_thinking(signed)
        out[format.history_field] = [*body.preamble, *signed, *later]
        format.pause_thinking(out, body.json)
    return out


# Steps in view


def _user_texts(view: View) -> dict[int, str]:
    """Return the user's folded messages by the step that they follow.

    A digest's text may follow a tool's result, but its messages go with the request that opens its span.
    """
    texts: dict[int, str] = {}
    for fold in view.folds:
        if fold.user_text:
            before = view.user_text_step(fold)
            texts[before] = f"{texts.get(before, '')}\n\n{fold.user_text}".lstrip()
    return texts


def _render_step(format: Format, view: View, step: Step, user_text: str) -> list[Json]:
    messages = clone(step.messages)
    # Backwards, because new text for a result can move the blocks that follow it.
    for part in reversed(step.parts):
        if part.revision or view.replacement(part.at):
            format.replace_part(messages, part, view.text(part))

    additions = view.additions.get(step.index, ())
    closing_texts = [user_text]
    for addition in additions:
        if isinstance(addition, Fold):
            if not _carrier(view, addition):
                closing_texts.append(addition.text)
        elif addition.part is None:
            closing_texts.append(addition.text)
        elif addition.part < len(step.parts):
            format.append_to_result(messages, step.parts[addition.part], addition.text)

    lines = [f"[{step.handle}]"] if view.has_handle(step) else []
    lines += (f"\n{text}" for text in closing_texts if text)
    if not lines:
        return messages
    text = "\n".join(lines)
    end = _closing_part(format, step)
    if end is None:
        if (additions or user_text) and step.index < len(view.history) - 1:
            messages.append(format.user_message(text.strip()))
    elif end.kind == "result":
        format.append_to_result(messages, end, text)
    else:
        format.append_to_message(messages[int(end.path[0])], text.strip())
    return messages


def _closing_part(format: Format, step: Step) -> Part | None:
    """Return the part that DOST's text follows: the user's words, the last result, or else any attachment.

    The text joins a message that is there, because a new one would break the order of roles that some
    providers demand.
    """
    for kind in ("user", "result", "reminder", "media", "document"):
        for part in reversed(step.parts):
            if part.kind == kind and format.role(step.messages[int(part.path[0])]) in ("user", "result"):
                return part
    return None


# Folds


def _carrier(view: View, fold: Fold) -> Step | None:
    """Return the step whose tool result takes the fold's text."""
    if not fold.text or fold.carrier is None or fold.carrier >= len(view.history):
        return None
    step = view.history[fold.carrier]
    return step if any(call.result for call in step.calls) else None


def _place_fold_texts(format: Format, view: View, steps: StepMessages) -> list[int]:
    """Put each fold's text in its carrier's last result. Return the steps that hold folds' texts."""
    texts: dict[int, list[str]] = defaultdict(list)
    holders = []
    for anchor, additions in view.additions.items():
        for fold in additions:
            if isinstance(fold, Fold):
                carrier = _carrier(view, fold)
                holders.append(carrier.index if carrier else anchor)
                if carrier:
                    texts[carrier.index].append(fold.text)

    for index, fold_texts in texts.items():
        step = view.history[index]
        text = "\n\n".join(fold_texts)
        if index in steps:
            results = [part for part in step.parts if part.kind == "result"]
            format.append_to_result(steps[index], results[-1], f"\n{text}")
        else:
            steps[index] = _render_folded_carrier(format, view, step, text)
    return sorted(holders)


def _render_folded_carrier(format: Format, view: View, step: Step, text: str) -> list[Json]:
    """Render a folded step's calls as the model made them, with a fold's text in place of their results."""
    messages = clone(step.messages)
    for part in step.parts:
        if part.revision and part.kind in ("reply", "call"):
            format.replace_part(messages, part, part.text)
    *others, last = (part for part in step.parts if part.kind == "result")
    for result in others:
        format.replace_result(messages, result, FOLDED_RESULT)
    format.replace_result(messages, last, f"{FOLDED_RESULT}\n\n{text}")
    messages = format.calls_and_results(messages)
    if step.index < view.thinking_from:
        format.drop_thinking(messages)
    return messages


def _adjust_kept_steps(body: Body, view: View, steps: StepMessages) -> None:
    """Adjust the steps that have a fold after them, and give them the system messages that it took."""
    for index, messages in steps.items():
        if index > view.folds[-1].last:
            break
        body.format.prepare_kept_step(body.json, messages)

    # Each system message goes behind the last step in view before it, which keeps them in order.
    carried = view.carried(at for fold in view.folds for at in fold.carry)
    shown = [step.index for step in view.steps] if carried else []
    system_messages = defaultdict(list)
    for part in carried:
        index = part.at[0]
        message = view.history[index].messages[int(part.path[0])]
        system_messages[shown[bisect(shown, index) - 1]].append(clone(message))
    for index, system in system_messages.items():
        if steps[index]:
            body.format.append_system_messages(steps[index], system)
