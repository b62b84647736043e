"""One request, from the host's body to the model's. Start reading at `run_request`."""

from collections.abc import Callable
from dataclasses import replace

from dost_plugin.core.conversation import Json, fingerprint
from dost_plugin.core.errors import StoreError
from dost_plugin.core.strategy import Stage
from dost_plugin.core.toolbox import Toolbox
from dost_plugin.engine.accounting import make_record
from dost_plugin.engine.context import RequestOptions, RequestSetup, SessionContext
from dost_plugin.engine.hooks import Hooks
from dost_plugin.engine.planner import Planner
from dost_plugin.engine.results import PreparedRequest
from dost_plugin.providers.formats.parsing import Body, parse_steps
from dost_plugin.providers.formats.rendering import without_thinking
from dost_plugin.providers.models import profile
from dost_plugin.providers.refusals import stated_prompt_tokens, stated_window
from dost_plugin.store.conversation import Conversation
from dost_plugin.store.journal import Journal
from dost_plugin.store.record import NO_STORE, SWITCHED_OFF

_VIEW_VERSION = "2"
"""Change this when the same edits are rendered differently, so running sessions count it as a rewrite."""


def run_request(
    context: SessionContext, body: Body, options: RequestOptions, *, fallback: bool = False, attempts: int = 3
) -> PreparedRequest:
    """Makes the view of one request.

    `fallback` is for a second try after the first has failed. It does not use the store, and runs only the
    guards, so the view is the previous one with the new messages, cut if it would not fit.
    """
    session = context.session

    # 1. Parse the history into steps, and find the edits that its previous request was sent with.
    if fallback:
        conversation = session.parse(body)
    else:
        conversation = session.read(body)
        if _is_side_question(context, conversation, options):
            options = replace(options, purpose="compaction")
        session.catch_up(conversation, saving=options.purpose == "turn")
        _learn_from_refusal(context, conversation, options)
    is_turn = options.purpose == "turn"

    # 2. Lay those edits over the history. The view is now the one already sent, plus the new messages.
    repeated = conversation.last if conversation.head.repeats else None
    setup = _set_up(context, body, conversation, options, keep_previous=fallback or repeated is not None)
    request, memory = context.new_request(conversation, setup, options)
    if repeated:
        # One model refused the last request, and the host is trying it on another. The provider accepts
        # such a retry only if the prompt is unchanged, so no strategy runs.
        view = conversation.renderer.render(body, request.view, repeated.rewritten_from)
        return PreparedRequest(view, session.name)
    planner = Planner(request, conversation, setup)
    hooks = Hooks(context.plugins, request, memory, planner)

    # 3. Tell the strategies about new results and ended turns. What they make of a result is permanent.
    hooks.announce_results(session, conversation)
    if is_turn and not fallback and setup.stages:
        hooks.announce_ended_turns(session, conversation)

    # 4. The strategies propose edits, stage by stage. The planner applies them or holds them back.
    for stage in setup.stages:
        hooks.run_stage(stage)
        if stage is Stage.PROPOSE:
            planner.decide()

    # 5. Render the view, and store the originals together with the edits that hide them.
    record = make_record(request, hooks.memory, planner, conversation, setup, options)
    view = conversation.renderer.render(body, request.view, record.rewritten_from)
    if not is_turn:
        return PreparedRequest(view, session.name)
    if not fallback and not session.save(conversation, record):
        if attempts == 1:
            raise StoreError("The store keeps losing this session's rows.")
        return run_request(context, body, options, attempts=attempts - 1)
    conversation.edits = request.view.edits
    session.remember(conversation, record, stored=not fallback)
    return PreparedRequest(view, session.name, record)


def _is_side_question(context: SessionContext, conversation: Conversation, options: RequestOptions) -> bool:
    """Whether this asks for a title or a summary: a new conversation with no tools, whose agent has some.

    It is treated like a compaction, which is left alone unless it would overflow.
    """
    if options.purpose != "turn" or conversation.head.tools:
        return False
    if any(step.has_reply for step in conversation.history):
        return False
    latest = context.session.journal.record()
    return bool(latest and latest.figures.raw_tool_tokens)


def _learn_from_refusal(context: SessionContext, conversation: Conversation, options: RequestOptions) -> None:
    """Remembers the window that a refusal states, and keeps this session's views below the refused one."""
    if not options.overflowed:
        return
    refusal = options.overflowed if isinstance(options.overflowed, str) else ""
    model = conversation.head.model
    assumed = options.window or profile(model, context.config.model).window
    windows = context.session.windows
    stated = stated_window(refusal)
    if stated and stated < windows.window(options.server, model, assumed):
        windows.remember(options.server, model, assumed, stated)
        context.notify(
            f"The server says that {model!r} has a window of {stated:,} tokens, so DOST now keeps requests "
            "within that. If you give the server a larger one, set `model.window` in DOST's settings."
        )
    if options.purpose == "turn" and conversation.last:
        window = windows.window(options.server, model, assumed)
        calibration = context.calibration(model).after_refusal(
            conversation.last, conversation.head, window, stated_prompt_tokens(refusal)
        )
        context.session.journal.put(context.set_calibration(model, calibration))


def _set_up(
    context: SessionContext,
    body: Body,
    conversation: Conversation,
    options: RequestOptions,
    *,
    keep_previous: bool,
) -> RequestSetup:
    """With `keep_previous`, the tools and settings count as the previous request's, and only guards run."""
    session = context.session
    config = context.config
    head = conversation.head
    last = conversation.last
    is_turn = options.purpose == "turn"
    is_off = session.controls.off
    holdout, held_out = session.draw_holdout(config.holdout, last)

    leaves_tools_alone = (last is None or last.own_tools is None) if keep_previous else is_off
    if leaves_tools_alone:
        own_tools = None
    elif held_out:
        own_tools = []
    else:
        own_tools = context.plugins.tools(config)
    may_add = options.offer_tools and (is_turn or bool(head.tools)) and body.format.can_add_tools(body.json)
    idle = context.plugins.idle_tools(config, every=held_out)
    toolbox = conversation.toolbox
    if toolbox is None or not toolbox.was_made_from(head.tools, own_tools, may_add=may_add, idle=idle):
        toolbox = conversation.toolbox = Toolbox(head.tools, own_tools, may_add=may_add, idle=idle)

    if last and (keep_previous or not is_turn):
        settings_key = last.settings_key
    elif keep_previous:
        settings_key = NO_STORE
    elif is_off or held_out:
        settings_key = SWITCHED_OFF
    else:
        settings_key = fingerprint(_VIEW_VERSION, config.key, toolbox.key)

    stages: tuple[Stage, ...]
    if is_off and options.purpose == "compaction" and not keep_previous:
        stages = (Stage.GUARD,)  # The history may have outgrown the window while DOST was on.
    elif is_off or held_out:
        stages = ()
    elif keep_previous:
        stages = (Stage.GUARD,)
    else:
        stages = tuple(Stage)

    if keep_previous or not is_turn:
        # This request is not stored, so it must not add its steps to the indexes that the next one uses.
        conversation.indexes = {}

    model = profile(head.model, config.model)
    assumed = options.window or model.window
    window = session.windows.window(options.server, head.model, assumed, from_memory=keep_previous)
    if model.guess and window == assumed:
        context.notify(model.guess)
    now = session.journal.clock()
    return RequestSetup(toolbox, settings_key, stages, window, options.reserved, now, holdout, held_out)


def without_stale_thinking(body: Body, open_journal: Callable[[], Journal]) -> Json:
    """Returns the request to send when DOST has been switched off in a session that it had changed.

    That is the original, less the thinking that was signed against a view, which the provider would refuse.
    """
    format = body.format
    if not (format.binds_thinking(body.json) and any(map(format.signed_thinking, body.messages))):
        return dict(body.json)
    history, _ = parse_steps(body, (), measure=len)
    served = open_journal().last_served(history)
    if served is None:
        return dict(body.json)
    # The step after the last view holds the reply to it. Later replies were signed against the original.
    return without_thinking(body, sum(len(step.messages) for step in history[: served + 2]))
