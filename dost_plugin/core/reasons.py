"""Why a request rewrote earlier messages, or why edits wait.

The values are what the store holds and what `Sent.rewrite` shows, so they must not change.
"""

from enum import StrEnum


class RewriteReason(StrEnum):
    """Why messages that were already sent changed. A strategy may give its own words instead."""

    # The cache was lost anyway, so the rewrite cost nothing extra.
    NEW_CONVERSATION = "the conversation is new"
    SETTINGS_CHANGED = "the settings changed"
    HEAD_CHANGED = "the model, system prompt or tools changed"
    CACHE_EXPIRED = "the cache had expired"
    HOST_CHANGED_MESSAGE = "the host changed a message"
    NO_CACHE = "this model has no cache"

    # Someone asked for it.
    USER_ASKED = "the user asked"
    STEP_RESTORED = "the user restored a step"
    PIN_ADDED = "the user pinned it"
    PIN_REMOVED = "the user removed a pin"
    MODEL_COMPRESSED = "the model compressed"
    IMMEDIATE_TIMING = "the preset lands edits at once"

    # A limit was near, or the provider would have refused the request.
    WINDOW_NEAR = "the window is near"
    WINDOW_FULL = "the window is full"
    PRICE_STEP_NEAR = "a price step is near"
    MAX_TOKENS = "the view has grown large"
    THINKING_INVALID = "earlier thinking would have been refused"

    # The planner expects it to lower the session's cost.
    PAYS_OFF = "waiting has cost more than a rewrite"


class WaitReason(StrEnum):
    """Why the planner holds edits back."""

    NOT_WORTH_IT_YET = "waiting has cost less than a rewrite would"
    TOO_LITTLE_SAVED = "the session is too short yet to have saved what a rewrite costs"
    MANUAL_MODE = "manual mode: `dost sweep` applies them"
    NO_LIMIT_NEAR = "no limit is near"


def parse_rewrite_reason(text: str) -> RewriteReason | str:
    """Returns the member with this text, or else the text, which is then a strategy's own reason."""
    try:
        return RewriteReason(text)
    except ValueError:
        return text


def parse_wait_reason(text: str) -> WaitReason:
    try:
        return WaitReason(text)
    except ValueError:
        # Version 0.2.0 wrote this reason as a sentence with figures in it.
        return WaitReason.NOT_WORTH_IT_YET
