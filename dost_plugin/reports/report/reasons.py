"""Why a rewrite happened, in the user's terms. Records keep the planner's, which programs may match."""

from dost_plugin.store.record import Record

_FREE = "so changing earlier messages cost nothing extra."
_REWRITES = {
    "the conversation is new": f"Nothing was cached yet, {_FREE}",
    "the settings changed": "DOST's settings had changed, so it made its edits afresh.",
    "the model, system prompt or tools changed": (
        f"The host changed the model, its prompt or its tools. That empties the cache, {_FREE}"
    ),
    "the cache had expired": f"The pause before this request outlasted the provider's cache, {_FREE}",
    "the host changed a message": f"The host changed an earlier message. That loses the cache, {_FREE}",
    "earlier thinking would have been refused": "The model's earlier thinking no longer fitted the request.",
    "this model has no cache": f"This model has no cache, {_FREE}",
    "the user asked": "You asked for it.",
    "the user restored a step": "You brought a step back.",
    "the user pinned it": "You pinned something.",
    "the user removed a pin": "You removed a pin.",
    "the model compressed": "The model had finished some work, and summed it up itself.",
    "the preset lands edits at once": "This preset prunes as soon as it can, whatever the cache costs.",
    "the window is near": "The conversation was about to outgrow the model's context window.",
    "the window is full": "The request would not have fitted the model's context window.",
    "a price step is near": "The request was about to pass the size at which this model's prices go up.",
    "the view has grown large": "The request had grown past `planner.max_tokens`.",
    "waiting has cost more than a rewrite": (
        "Sending the old text again with every request had become dearer than losing the cache once."
    ),
}


def why_rewritten(record: Record, *, content: bool) -> str | None:
    """A strategy's own reason can quote the conversation, so it needs `content`."""
    if record.rewrite is None:
        return None
    urgent = (
        ", ".join(
            dict.fromkeys(edit.strategy for edit in record.added if edit.urgent or edit.eager or edit.guards)
        )
        or "A strategy"
    )
    other = f"{urgent} could not wait{f': {record.rewrite}' if content else ''}."
    return _REWRITES.get(record.rewrite, other)


def why_waiting(record: Record) -> str | None:
    if record.wait is None:
        return None
    if record.wait.startswith("manual"):
        return "DOST is in manual mode, so that waits for `dost sweep`."
    return "That would lose the cache, which is not worth it yet."
