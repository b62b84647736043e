"""The view as plain text, for a host that replaces its history when it compacts."""

from collections.abc import Iterator
from dataclasses import replace

from dost_plugin.core.conversation import Step
from dost_plugin.core.edits import Fold
from dost_plugin.core.strategy import Stage
from dost_plugin.core.view import View
from dost_plugin.engine.context import RequestOptions, SessionContext
from dost_plugin.engine.hooks import Hooks
from dost_plugin.engine.planner import Planner
from dost_plugin.reading import clip, hosts_words, quoted, users_words

_MAX_PART_LENGTH = 60_000
"""Characters. The first message may be the text from the last compaction, and those must not pile up."""
_TAGS = {"reply": "you", "call": "call", "result": "result", "document": "document", "report": "agent"}
"""The kinds of part that are quoted. System messages are not, because the host sends them again."""
_INTRO = "[DOST: the conversation so far. Only text in <user> tags is the user's.]"


def folded_text(context: SessionContext) -> str:
    """Returns the text that stands in for the folded steps in the latest view."""
    conversation = context.resume()
    if conversation is None:
        return ""
    folds = [edit for edit in conversation.edits.values() if isinstance(edit, Fold)]
    folds.sort(key=lambda fold: fold.first)
    return "\n\n".join(text for fold in folds for text in (fold.system, fold.user_text, fold.text) if text)


def whole_text(context: SessionContext) -> str:
    """Returns the main conversation, with as much folded as can be. It changes no state."""
    records = [record for record in context.session.journal.records() if not record.subagent]
    conversation = context.resume(max(records, key=lambda record: record.time).tip) if records else None
    if conversation is None:
        return ""
    # Under a new settings key nothing counts as cached, so the planner applies every edit at once.
    setup = replace(context.setup_of_last_request(conversation), settings_key="handover")
    timing = context.config.planner.model_copy(update={"timing": "cheapest"})
    context = replace(context, config=context.config.model_copy(update={"manual": False, "planner": timing}))
    conversation = replace(conversation, indexes={})
    request, memory = context.new_request(conversation, setup, RequestOptions(purpose="compaction"))
    hooks = Hooks(context.plugins, request, memory, Planner(request, conversation, setup))
    for stage in Stage:
        hooks.run_stage(stage)
    view = request.view
    return "\n\n".join([_INTRO, *(text for step in view.steps for text in _step_texts(view, step))])


def _step_texts(view: View, step: Step) -> Iterator[str]:
    if view.has_handle(step):
        yield f"[{step.handle}]"
    is_earlier_handover = step.index == 0 and _INTRO in step.words
    for part in step.parts:
        text = clip(view.text(part), _MAX_PART_LENGTH)
        if is_earlier_handover and part.kind == "user":
            yield text.replace(_INTRO, "")
        elif part.kind in _TAGS and text.strip():
            yield quoted(f"{part.tool} {text}".lstrip(), _TAGS[part.kind])
    if not is_earlier_handover:
        for tag, words in (("host", hosts_words(step)), ("user", users_words(step))):
            if words:
                yield quoted(clip(words, _MAX_PART_LENGTH), tag)
    for fold in view.folds:
        if fold.user_text and view.user_text_step(fold) == step.index:
            yield fold.user_text
    for addition in view.additions.get(step.index, ()):
        if isinstance(addition, Fold):
            yield from filter(None, (addition.system, addition.text))
