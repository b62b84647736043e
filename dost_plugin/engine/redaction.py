"""Masks the secrets that strategies name in their `withhold` hooks.

Masking works on the body before it is parsed, and needs no store, so it holds whatever else fails. No secret
is written down, not even as a hash. A new process finds each one again in the host's history.
"""

import json
import re
import threading
from collections.abc import Callable, Iterable
from typing import Any

from dost_plugin.engine.plugins import Plugins, failure_message
from dost_plugin.providers.formats.gemini import SKIP_SIGNATURE, field_name
from dost_plugin.settings.schema import Settings
from dost_plugin.store.names import is_unnamed, scope_of
from dost_plugin.store.session import Session

MASK = "[withheld]"
MIN_SECRET_LENGTH = 4
"""Characters. A shorter secret would occur inside too many harmless words."""

_MAX_SESSIONS = 4_096
_MAX_SEARCHED_TEXTS = 200_000

_HISTORY_FIELDS = {"messages", "input", "contents"}
_PROMPT_FIELDS = {
    *_HISTORY_FIELDS,
    "system",
    "instructions",
    "systemInstruction",
    "system_instruction",
    "tools",
}
"""The fields of a body that the model reads."""
# A provider would refuse a request in which any of these had changed.
_NAME_FIELDS = {
    "role",
    "type",
    "name",
    "id",
    "call_id",
    "tool_call_id",
    "tool_use_id",
    "media_type",
    "mimeType",
    "mime_type",
    "status",
}
_UNTOUCHED_FIELDS = {
    "signature",
    "thought_signature",
    "thoughtSignature",
    "parametersJsonSchema",
    "parameters_json_schema",
    "encrypted_content",
    "thinking_blocks",
    "cache_control",
    "parameters",
    "input_schema",
}
_THINKING_BLOCKS = ("thinking", "redacted_thinking")
_BASE64 = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]{1000,}+=*")

Change = Callable[[str], str]


class Redactor:
    """The secrets of every session. They outlast the `Session` objects, which leave memory when idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_session: dict[str, Secrets] = {}

    def redact(
        self, value: Any, session: str, plugins: Plugins, config: Settings, notify: Callable[[str], None]
    ) -> Any:
        """Returns a request, or a part of one, with every secret masked. It looks for new ones first."""
        if _key(session) not in self._by_session and not plugins.implementations("withhold", config):
            return value
        secrets = self._open(session)
        secrets.search(value, plugins, config, notify)
        return secrets.mask_request(value)

    def add(self, texts: Iterable[str], session: str) -> None:
        for text in texts:
            self._open(session).add(text)

    def secrets(self, session: str) -> list[str]:
        secrets = self._by_session.get(_key(session))
        return list(secrets.texts) if secrets else []

    def mask_for_notice(self, text: str) -> str:
        for secrets in list(self._by_session.values()):
            text = secrets.mask(text)
        return text

    def scrub(self, session: Session) -> None:
        """Masks secrets in the store. One may have been pinned, or stored before any strategy named it."""
        secrets = self._by_session.get(_key(session.name))
        if secrets is None or not secrets.texts:
            return
        texts = secrets.texts
        controls = session.journal.controls()
        typed = [controls.focus, *controls.pins]
        if session.scrubbed_secrets != texts or secrets.mask(typed) != typed:
            session.project.journal.scrub(secrets.mask)
            if session.journal.scrub(secrets.mask):
                session.conversations.clear()
                session.arrivals.revisions.clear()
        session.scrubbed_secrets = texts

    def _open(self, session: str) -> "Secrets":
        key = _key(session)
        with self._lock:
            secrets = self._by_session.pop(key, None) or Secrets()
            self._by_session[key] = secrets
            if len(self._by_session) > _MAX_SESSIONS:
                del self._by_session[next(iter(self._by_session))]
        return secrets


class Secrets:
    """The secrets of one session."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        """Each secret, also as JSON escapes it. The longest come first, since one may hold another."""
        self._lock = threading.RLock()
        self._searched: set[int] = set()
        self._searched_with: object = None

    def search(self, value: Any, plugins: Plugins, config: Settings, notify: Callable[[str], None]) -> None:
        """Passes each text that is new to the `withhold` hooks."""
        hooks = plugins.implementations("withhold", config)

        def search_text(text: str) -> str:
            if len(text) < MIN_SECRET_LENGTH or hash(text) in self._searched:
                return text
            self._searched.add(hash(text))
            for plugin, hook in hooks:
                offered = {"text": text, "settings": plugin.settings(config)}
                try:
                    found: Any = hook.function(*(offered[name] for name in hook.argnames))
                    for secret in [found] if isinstance(found, str) else found or ():
                        if not self.add(secret):
                            notify(
                                f"{plugin.name} named a secret of under {MIN_SECRET_LENGTH} characters, "
                                "which is not withheld."
                            )
                except (Exception, SystemExit) as error:
                    # The error's message may quote the text, so only its type is shown.
                    notify(
                        f"{failure_message(plugin.name, type(error))} What it had not named is not withheld."
                    )
            return text

        with self._lock:
            if (hooks, config.key) != self._searched_with or len(self._searched) > _MAX_SEARCHED_TEXTS:
                self._searched_with = (hooks, config.key)
                self._searched = set()
            if hooks:
                _map_request(value, search_text)

    def add(self, secret: str) -> bool:
        """Returns False if the secret is too short to be masked."""
        if len(secret.strip()) < MIN_SECRET_LENGTH:
            return False
        with self._lock:
            if secret not in self.texts and secret not in MASK:
                forms = {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
                self.texts = sorted({*self.texts, *forms}, key=lambda form: (-len(form), form))
        return True

    def mask(self, value: Any) -> Any:
        """Returns any JSON with the secrets in its values masked."""
        return _map_strings(value, self._mask_text) if self.texts else value

    def mask_request(self, value: Any) -> Any:
        """Like `mask`, but leaves alone what a provider parses or has signed."""
        return _map_request(value, self._mask_text) if self.texts else value

    def _mask_text(self, text: str) -> str:
        for secret in self.texts:
            text = text.replace(secret, MASK)
        return text


def _key(session: str) -> str:
    """A body is masked before its session is known, so a project's unnamed conversations share secrets."""
    return f"\0{scope_of(session)}" if is_unnamed(session) else session


def _map_strings(value: Any, change: Change) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _map_strings(item, change) for key, item in value.items()}
    return value


def _map_request(value: Any, change: Change) -> Any:
    """Changes the strings of a request that the model reads as text."""
    if isinstance(value, str):
        return value if _BASE64.fullmatch(value) else change(value)
    if isinstance(value, list | tuple):
        return [_map_request(item, change) for item in value]
    if not isinstance(value, dict) or value.get("type") in _THINKING_BLOCKS:
        return value
    is_body = "model" in value and not _HISTORY_FIELDS.isdisjoint(value)
    changed = dict(value)
    for key, item in value.items():
        if key == "arguments" or (key in ("input", "args", "response") and isinstance(item, dict)):
            changed[key] = _map_arguments(item, change)
        elif is_body:
            if key in _PROMPT_FIELDS:
                changed[key] = _map_request(item, change)
        elif key not in _UNTOUCHED_FIELDS and not (key in _NAME_FIELDS and isinstance(item, str)):
            changed[key] = _map_request(item, change)
    signature = field_name(value, "thoughtSignature")
    if value.get(signature) and changed != value:  # Gemini signed this part as it was.
        changed[signature] = SKIP_SIGNATURE
    return changed


def _map_arguments(value: Any, change: Change) -> Any:
    """Changes a call's arguments, which stay valid JSON even where a secret is a number or holds a quote."""
    if isinstance(value, str):
        try:
            parsed = json.loads(value, strict=False)
        except ValueError:
            return change(value)
        masked = _map_arguments(parsed, change) if isinstance(parsed, dict) else _map_strings(parsed, change)
        return value if masked == parsed else json.dumps(masked, ensure_ascii=False)
    if not isinstance(value, dict):
        return _map_strings(value, change)
    change(json.dumps(value, ensure_ascii=False))  # A hook may recognise a secret by the key beside it.
    return _map_strings(_mask_numbers(value, change), change)


def _mask_numbers(value: Any, change: Change) -> Any:
    if isinstance(value, dict):
        return {key: _mask_numbers(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_numbers(item, change) for item in value]
    return MASK if type(value) in (int, float) and change(str(value)) == MASK else value
