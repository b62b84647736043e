"""What happens between two requests: the model calls one of DOST's tools, usage arrives, or a turn ends."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dost_plugin.core.conversation import Json, handles_in
from dost_plugin.core.errors import StoreError
from dost_plugin.engine.context import RequestOptions, SessionContext
from dost_plugin.engine.hooks import Hooks
from dost_plugin.providers.usage import is_one_pass, read_usage
from dost_plugin.store.conversation import Conversation, turn_address


def answer_tool_call(context: SessionContext, name: str, arguments: Mapping[str, Any]) -> str:
    plugins = {tool.name: plugin for plugin, tool in context.plugins.with_tools(context.config)}
    if name not in plugins:
        return f"Error: DOST has no tool {name} here. It has: {', '.join(plugins) or 'none'}."
    try:
        conversation = context.resume(next(handles_in(arguments), None))
    except StoreError:
        conversation = context.session.latest
        if conversation is None or conversation.last is None:
            raise
        asked = context.unnamed_request
        if context.own_past_only and (asked is None or asked.content_key != conversation.last.content_key):
            raise
    if conversation is None or conversation.last is None:
        return "Error: DOST holds nothing of this session just now. Carry on with the task."

    plugin = plugins[name]
    hooks = _hooks_between_requests(context, conversation)
    memory_before = hooks.memory.get(plugin.name, {})
    answer = hooks.answer(plugin, arguments)
    if hooks.memory.get(plugin.name, {}) != memory_before:
        _save_memory(context, conversation.last.key, hooks.memory)
    if answer is None:
        return f"Error: {name} is not available just now. Carry on without it."
    return answer


def record_usage(context: SessionContext, key: str, reported: Mapping[str, Any], quota: Json | None) -> None:
    """Adds the provider's counts to the record with this key, and learns from them."""
    usage = read_usage(reported)
    record = context.session.read_record(key)
    if usage is None or record is None:
        return
    record = replace(record, usage=usage, quota=quota)
    rows = {}
    if is_one_pass(reported):
        calibration = context.calibration(record.model).after_usage(record, usage)
        rows = context.set_calibration(record.model, calibration)
    context.session.update_record(record, rows)


def end_turn(context: SessionContext) -> None:
    session = context.session
    conversation = context.resume()
    if conversation is None or conversation.last is None:
        return
    if session.controls.off or conversation.last.held_out:
        return
    address = turn_address(conversation.history)
    if session.journal.row(address):
        return
    hooks = _hooks_between_requests(context, conversation)
    hooks.end_turn()
    if record := session.journal.record(conversation.last.key):
        session.update_record(replace(record, memory=hooks.memory), {address: True})


def note_cache_refresh(context: SessionContext) -> None:
    journal = context.session.journal
    if record := journal.record():
        context.session.update_record(replace(record, renewed=journal.clock()))


def _save_memory(context: SessionContext, key: str, memory: dict[str, Json]) -> None:
    if record := context.session.journal.record(key):
        context.session.update_record(replace(record, memory=memory))


def _hooks_between_requests(context: SessionContext, conversation: Conversation) -> Hooks:
    setup = context.setup_of_last_request(conversation)
    options = RequestOptions(subagent=bool(conversation.last and conversation.last.subagent))
    request, memory = context.new_request(conversation, setup, options)
    return Hooks(context.plugins, request, memory)
