"""From a view back to a request body, which shares nothing mutable with the host's or with DOST's state."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable

from dost_plugin.core.conversation import Json, Part, Schema, Step
from dost_plugin.core.edits import Fold, Replace
from dost_plugin.core.view import FOLDED_RESULT, View
from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.content import Stencil, clone
from dost_plugin.providers.formats.markers import MARKER, unmarked
from dost_plugin.providers.formats.parsing import Body

Declare = Callable[[Iterable[Schema]], list[Json]]


class Renderer:
    """One conversation's. Each step and tool is made once, and then only copied while it stays the same."""

    def __init__(self) -> None:
        self._steps: dict[int, tuple[Step, object, Stencil]] = {}
        self._tools: dict[int, tuple[Schema, Stencil]] = {}

    def render(self, body: Body, view: View, cached_until: int | None = None) -> Json:
        """`cached_until` is the first step that a rewrite changes."""
        format, field = body.format, body.format.history_field
        out = {name: None if name in (field, "tools") else clone(value) for name, value in body.json.items()}
        preamble = clone(body.preamble)
        for fold in view.folds:
            if fold.system:
                format.extend_system(out, preamble, fold.system)

        declare = self._declaring(body, view)
        steps = self._render_steps(format, view)
        for index, schemas in view.loaded.items():
            format.load_tools(steps[index], view.search_result(view.history[index]), declare(schemas))
        for step in view.steps:
            if step.thinking and step.index < view.thinking_from:
                format.drop_thinking(steps[step.index])
        holders = _place_fold_texts(format, view, steps)
        for index, system in _carried(view).items():
            if steps[index]:
                format.carry(steps[index], system)
        if holders:
            steps = dict(sorted(steps.items()))
        out[field] = preamble + [message for messages in steps.values() for message in messages]
        if isinstance(body.json[field], str) and out[field] == body.messages:
            out[field] = body.json[field]
        _render_tools(body, view, out, declare)

        untouched = [index for index in steps if index < cached_until] if cached_until is not None else []
        if out != body.json:
            format.finish(out, body.json, [steps[index] for index in (*untouched[-1:], *holders[-1:])])
        return out

    def _render_steps(self, format: Format, view: View) -> dict[int, list[Json]]:
        replaced = defaultdict(list)
        for edit in view.edits.values():
            if isinstance(edit, Replace):
                replaced[edit.position].append(edit)
        made, last = {}, view.history[-1]
        for step in view.steps:
            look = (
                view.has_handle(step),
                replaced.get(step.index),
                view.additions.get(step.index),
                step is last,
            )
            old = self._steps.get(step.index)
            same = old is not None and old[0] is step and old[1] == look
            made[step.index] = (
                old if old and same else (step, look, Stencil(_render_step(format, view, step)))
            )
        self._steps = made
        return {index: stencil.copy() for index, (_, _, stencil) in made.items()}

    def _declaring(self, body: Body, view: View) -> Declare:
        """The host's tools go out as it wrote them. Their schemas are new objects whenever that changes."""
        tools = zip(view.head.tools, body.json.get("tools") or (), strict=False)
        self._tools = known = {
            id(schema): self._tools.get(id(schema)) or (schema, Stencil(clone(tool)))
            for schema, tool in tools
        }
        return lambda schemas: [
            known[id(schema)][1].copy() if id(schema) in known else clone(body.format.tool(schema))
            for schema in schemas
        ]


def without_thinking(body: Body, until: int | None = None) -> Json:
    """The original request, less the thinking that was signed against a view: that of the first messages."""
    format, out = body.format, dict(body.json)
    if format.binds_thinking(out) and any(map(format.signed_thinking, body.messages[:until])):
        messages = [dict(message) for message in body.messages[:until]]
        later = body.messages[len(messages) :]
        format.drop_thinking(messages)
        out[format.history_field] = [*body.preamble, *messages, *later]
        format.pause_thinking(out, body.json)
    return out


def _render_step(format: Format, view: View, step: Step) -> list[Json]:
    messages = clone(step.messages)
    end = _last_heard(step)
    # Backwards, because a new text for a result can move the blocks that follow it.
    for part in reversed(step.parts):
        if part.revision or view.replacement(part.at):
            format.write(messages, part, view.text(part))
    texts = [f"[{step.handle}]"] if view.has_handle(step) else []
    for added in view.additions.get(step.index, ()):
        if isinstance(added, Fold):
            texts += [f"\n{added.user_text}"] if added.user_text else []
            texts += [f"\n{added.text}"] if added.text and not _carrier(view, added) else []
        elif added.part is None:
            texts.append(f"\n{added.text}")
        elif added.part < len(step.parts):
            format.extend(messages, step.parts[added.part], added.text)
    if texts and end:
        format.extend(messages, end, "\n".join(texts))
    elif texts and step.index in view.additions and step.index < len(view.history) - 1:
        messages.append({"role": "user", "content": "\n".join(texts).strip()})
    return messages


def _carrier(view: View, fold: Fold) -> Step | None:
    if fold.carrier is None or fold.carrier >= len(view.history):
        return None
    step = view.history[fold.carrier]
    return step if any(call.result for call in step.calls) else None


def _place_fold_texts(format: Format, view: View, steps: dict[int, list[Json]]) -> list[int]:
    """Put each fold's text in its carrier's last result. Return the steps that hold folds' texts."""
    texts: dict[int, list[str]] = defaultdict(list)
    holders = []
    for anchor, additions in view.additions.items():
        for fold in additions:
            if isinstance(fold, Fold):
                carrier = _carrier(view, fold) if fold.text else None
                holders.append(carrier.index if carrier else anchor)
                if carrier:
                    texts[carrier.index].append(fold.text)
    for index, found in texts.items():
        step = view.history[index]
        text = "\n\n".join(found)
        if index in steps:
            last_result = [part for part in step.parts if part.kind == "result"][-1]
            format.extend(steps[index], last_result, f"\n{text}")
        else:
            steps[index] = _render_folded_carrier(format, view, step, text)
    return sorted(holders)


def _render_folded_carrier(format: Format, view: View, step: Step, text: str) -> list[Json]:
    """Render a folded step's calls as the model made them, with a fold's text in place of their results."""
    messages = clone(step.messages)
    for part in step.parts:
        if part.revision and part.kind in ("reply", "call"):
            format.write(messages, part, part.text)
    *others, last = (part for part in step.parts if part.kind == "result")
    for part in others:
        format.replace_result(messages, part, FOLDED_RESULT)
    format.replace_result(messages, last, f"{FOLDED_RESULT}\n\n{text}")
    messages = format.calls_and_results(messages)
    if step.index < view.thinking_from:
        format.drop_thinking(messages)
    return messages


def _last_heard(step: Step) -> Part | None:
    """Where DOST's text goes: the user's words, else the last result, else anything else in their name.

    A new user message would break the order of roles that some providers demand.
    """
    for kind in ("user", "result", "reminder", "media", "document"):
        for part in reversed(step.parts):
            role = step.messages[int(part.path[0])].get("role")
            if part.kind == kind and role not in ("system", "assistant"):
                return part
    return None


def _carried(view: View) -> dict[int, list[Json]]:
    """The system messages of folded steps, by the last step in view before each. That keeps their order."""
    shown, found = [step.index for step in view.steps], defaultdict(list)
    for part in view.carried(at for fold in view.folds for at in fold.carry):
        index = part.at[0]
        found[shown[bisect(shown, index) - 1]].append(clone(view.history[index].messages[int(part.path[0])]))
    return found


def _render_tools(body: Body, view: View, out: Json, declare: Declare) -> None:
    originals = body.json.get("tools") or []
    elsewhere = {id(schema) for schema in view.head.tools[len(originals) :]}
    tools = declare(schema for schema in view.tools if id(schema) not in elsewhere)
    if view.defers and view.head.late_tools == "search":  # a reference needs a definition to point to
        tools += ({**unmarked(tool), "defer_loading": True} for tool in declare(view.hidden))
    # A marker on a tool that is not sent moves to the last one that can carry it.
    marker = next((tool[MARKER] for tool in originals if MARKER in tool), None)
    markable = [tool for tool in tools if not tool.get("defer_loading")]
    if marker and markable and not any(MARKER in tool for tool in tools):
        markable[-1][MARKER] = clone(marker)
    if tools:
        out["tools"] = tools
    elif originals:
        for name in ("tools", "tool_choice", "parallel_tool_calls"):
            out.pop(name, None)
    elif "tools" in out:
        out["tools"] = clone(body.json["tools"])
