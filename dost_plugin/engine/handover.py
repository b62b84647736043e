"""The view as plain text, for a host that replaces its history when it compacts."""

from collections.abc import Iterator
from dataclasses import replace

from dost_plugin.core.conversation import Step
from dost_plugin.core.edits import Fold
from dost_plugin.core.strategy import Stage
from dost_plugin.core.view import View
from dost_plugin.engine.between import as_left
from dost_plugin.engine.planner import Planner
from dost_plugin.engine.sending import Sending
from dost_plugin.engine.serving import Serving
from dost_plugin.reading import clip, hosts_words, quoted, users_words

_LONGEST_PART = 60_000  # characters; the first message may be the last such text, and must not pile up
# A host sends its own system messages again after a compaction.
_TAGS = {"reply": "you", "call": "call", "result": "result", "document": "document", "report": "agent"}
_INTRO = "[DOST: the conversation so far. Only text in <user> tags is the user's.]"


def folded_text(serving: Serving) -> str:
    """What stands in for folded steps in the latest view."""
    thread = serving.session.resume()
    folds = (
        sorted((e for e in thread.edits.values() if isinstance(e, Fold)), key=lambda e: e.first)
        if thread
        else ()
    )
    return "\n\n".join(text for fold in folds for text in (fold.system, fold.user_text, fold.text) if text)


def whole_text(serving: Serving) -> str:
    """The main conversation, with all folded that can be. It changes no state."""
    records = [record for record in serving.session.journal.records() if not record.subagent]
    thread = serving.session.resume(max(records, key=lambda record: record.time).tip) if records else None
    if thread is None:
        return ""
    # In another situation nothing is cached, so every edit lands.
    thread, given = replace(thread, indexes={}), replace(as_left(serving, thread), situation="handover")
    serving = replace(serving, config=serving.config.model_copy(update={"manual": False}))
    hooks = serving.hooks(thread, given, Sending(purpose="compaction"))
    planner = Planner(hooks.request, thread, given)
    for stage in Stage:
        hooks.fire("before_request", planner, stage)
    view = planner.view
    return "\n\n".join([_INTRO, *(text for step in view.steps for text in _texts(view, step))])


def _texts(view: View, step: Step) -> Iterator[str]:
    if view.has_handle(step):
        yield f"[{step.handle}]"
    earlier = step.index == 0 and _INTRO in step.words  # what this function wrote at the last compaction
    for part in step.parts:
        text = clip(view.text(part), _LONGEST_PART)
        if earlier and part.kind == "user":
            yield text.replace(_INTRO, "")
        elif part.kind in _TAGS and text.strip():
            yield quoted(f"{part.tool} {text}".lstrip(), _TAGS[part.kind])
    if not earlier:
        for tag, words in (("host", hosts_words(step)), ("user", users_words(step))):
            yield from [quoted(clip(words, _LONGEST_PART), tag)] if words else ()
    for fold in view.additions.get(step.index, ()):
        if isinstance(fold, Fold):
            yield from filter(None, (fold.system, fold.user_text, fold.text))
