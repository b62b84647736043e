"""One request, from the host's body to the model's."""

from dataclasses import replace

from dost_plugin.core.strategy import Stage
from dost_plugin.engine.accounting import make_record
from dost_plugin.engine.arrival import announce_results, announce_turns
from dost_plugin.engine.planner import Planner
from dost_plugin.engine.results import PreparedRequest
from dost_plugin.engine.sending import Sending
from dost_plugin.engine.serving import Serving
from dost_plugin.providers.formats.parsing import Body


def serve(serving: Serving, body: Body, sending: Sending, *, rescue: bool = False) -> PreparedRequest:
    """A `rescue` follows a failure, and needs no store: the last view and the new messages, made to fit."""
    session = serving.session

    # 1. Parse the history into steps, and find the edits that the last request on it had.
    if not rescue:
        session.refresh()
    thread = session.follow(body)
    if not rescue:
        sending = serving.corrected(sending, thread)
        session.catch_up(thread, saving=sending.purpose == "turn")
        serving.heed_refusal(sending, thread)
    is_turn = sending.purpose == "turn"

    # 2. Lay those edits over the history. The view now is the one already sent, plus the new messages.
    repeated = thread.last if thread.head.repeats else None
    given = serving.circumstances(body, thread, sending, rescue=rescue or repeated is not None)
    hooks = serving.hooks(thread, given, sending)
    if repeated:  # the provider wants the very prompt that it refused, for another model
        view = thread.renderer.render(body, hooks.request.view, repeated.rewritten_from)
        return PreparedRequest(view, session.journal.session)
    planner = Planner(hooks.request, thread, given)

    # 3. Tell the strategies what is new. What they make of a result is that result from here on.
    announce_results(hooks, planner, thread, session.arrivals)
    if is_turn and not rescue and given.stages:
        announce_turns(hooks, thread, session.journal)

    # 4. The strategies propose edits, stage by stage, and the planner lands them or holds them back.
    for stage in given.stages:
        planner.begin(stage)
        hooks.fire("before_request", planner, stage)
        if stage is Stage.PROPOSE:
            planner.decide(hooks.isolated)

    # 5. Render the view, and store the originals together with the edits that hide them.
    record = make_record(hooks, planner, thread, given, sending)
    view = thread.renderer.render(body, planner.view, record.rewritten_from)
    if is_turn:
        thread.edits = planner.view.edits
        if not rescue and not session.save(thread, record):
            return serve(serving, body, sending)  # the store was emptied meanwhile
        session.remember(replace(thread, last=record, stored=not rescue))
    return PreparedRequest(view, session.journal.session, record if is_turn else None)
