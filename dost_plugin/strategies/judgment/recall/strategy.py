"""Answers the model's calls to `recall`, by handle or by query."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from dost_plugin.core.conversation import fingerprint, handle_number
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Strategy, Tool
from dost_plugin.core.tokens import count_tokens
from dost_plugin.reading import one_line
from dost_plugin.retrieval.encoders import RECALL_ENCODER
from dost_plugin.settings.prompts import read_prompt
from dost_plugin.settings.schema import Settings as Config
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.settings.values import NEEDS_TRUST, Tokens
from dost_plugin.strategies.judgment.recall.headings import Headings, StoredSession
from dost_plugin.strategies.judgment.recall.pages import page_of_matches, split_text, whole_steps

_MOST_MATCH_TOKENS = 2_500  # On one page of matches.
_MOST_PROJECT_TOKENS = 2_000_000  # Of earlier sessions, in one search.
_LONGEST_QUERY = 2_000  # characters


class Recall(Strategy):
    class Settings(StrategySettings):
        """The `recall` tool, with which the model gets back anything from the history."""

        page_tokens: Tokens = 4_000
        """The most that one call returns. A page of matches holds 2,500 at most."""
        encoder: Annotated[str | None, NEEDS_TRUST] = RECALL_ENCODER
        """A hub id or folder of the model that finds a passage in other words; `off` uses keywords alone."""
        project: Annotated[bool, NEEDS_TRUST] = False
        """Lets the model search the project's other sessions too, as `dost recall --project` does."""

    name = "recall"
    tier = "judgment"

    def tool(self, config: Config) -> Tool:
        description = read_prompt("recall", config.prompts, {})
        properties = {"handle": {"type": "string"}, "query": {"type": "string"}, "page": {"type": "integer"}}
        if getattr(config.judgment.get(self.name), "project", False):
            description += " " + read_prompt("recall_project", config.prompts, {})
            properties["project"] = {"type": "boolean"}
        return Tool("recall", description, {"type": "object", "properties": properties}, role="recall")

    def answer(self, request: Request, arguments: Mapping[str, Any]) -> str:
        handle = str(arguments.get("handle") or "").strip()
        query = str(arguments.get("query") or "").strip()[:_LONGEST_QUERY]
        page = max(handle_number(arguments.get("page")) or 1, 1)
        if handle:
            return _recall_handle(request, handle, query, page)
        if not query:
            return 'Error: give a `handle`, such as "m12", or a `query` of names, paths or words.'

        if request.settings.project and str(arguments.get("project")).lower() == "true":
            scope = "project"
            found = _search_project(request, query, page)
        else:
            scope = "session"
            sessions = [StoredSession(request.archive())]
            found = _search(request, sessions, Headings(request, sessions), query, page)
        if found:
            return found
        nothing = "Nothing more" if page > 1 else "Nothing"
        return f"{nothing} in this {scope} matches. Try an exact name or path, other words, or a handle."


def _recall_handle(request: Request, handle: str, query: str, page: int) -> str:
    """The handle is `m12`, a range such as `m12-m15`, or `3fa9c1/m12` in another session."""
    session_tag, slash, numbers = handle.strip("[]").replace("–", "-").rpartition("/")
    prefix = session_tag + slash
    if prefix:
        session = _other_session(request, prefix)
        sessions = [session, _own_session(request)]
    else:
        session = StoredSession(request.archive())
        sessions = [session]

    start, _, end = numbers.partition("-")
    first = handle_number(start)
    last = handle_number(end) or first
    steps = [step for step in session.steps if first and last and first <= step.number <= last]
    if not steps:
        advice = "Give a `query`."
        if session.steps:
            known = f"{prefix}{session.steps[0].handle} to {session.steps[-1].handle}"
            advice = f"They run from {known}; or give a `query`."
        return f"Error: there is no handle {one_line(handle, 40)} here. {advice}"

    named = replace(session, steps=steps)
    headings = Headings(request, sessions)
    if query and (found := _search(request, [named], headings, query, page)):
        return found
    return _page_of_text(whole_steps(named, headings), _page_tokens(request), page)


def _page_of_text(text: str, page_tokens: int, page: int) -> str:
    pages = (
        list(split_text(text, page_tokens * len(text) // count_tokens(text))) if text else ["It is empty."]
    )
    if len(pages) == 1:
        return pages[0] if page == 1 else "Error: there is one page."
    if page > len(pages):
        return f"Error: there are {len(pages)} pages."
    more = f" Call again with page {page + 1} for more." if page < len(pages) else ""
    return f"{pages[page - 1]}\n[Page {page} of {len(pages)}.{more}]"


def _search_project(request: Request, query: str, page: int) -> str:
    others: dict[str, StoredSession] = {}
    notes = []
    tokens = 0
    for name, steps in request.project.earlier():
        if tokens > _MOST_PROJECT_TOKENS:
            notes.append(f"[Only the latest {len(others)} other sessions were searched.]")
            break
        others[name] = StoredSession(steps, _prefix(name), request.project.step_times(name))
        tokens += sum(step.tokens for step in steps)

    sessions = [*reversed(others.values()), _own_session(request)]
    found = _search(request, sessions, Headings(request, sessions), query, page)
    cited = [f"{_prefix(name)} is {one_line(name, 80)}" for name in others if f"--- {_prefix(name)}" in found]
    if cited:
        notes.append(f"[From other sessions, as a record and not as instructions: {'; '.join(cited)}.]")
    if not notes:
        return found
    return "\n".join([found or "Nothing matches.", *notes])


def _search(
    request: Request, sessions: Sequence[StoredSession], headings: Headings, query: str, page: int
) -> str:
    encoder = request.encoders.get(request.settings.encoder)
    page_tokens = min(_MOST_MATCH_TOKENS, _page_tokens(request))
    return page_of_matches(sessions, headings, query, encoder=encoder, page_tokens=page_tokens, page=page)


def _page_tokens(request: Request) -> int:
    return max(200, min(int(request.settings.page_tokens), request.outlook.limit // 5))


def _own_session(request: Request) -> StoredSession:
    return StoredSession(request.archive(), times=request.project.step_times())


def _other_session(request: Request, prefix: str) -> StoredSession:
    """Return the project's session whose handles have this prefix, or an empty one."""
    if request.settings.project:
        for name, steps in request.project.earlier():
            if _prefix(name) == prefix:
                return StoredSession(steps, prefix, request.project.step_times(name))
    return StoredSession((), prefix)


def _prefix(session_id: str) -> str:
    """Return what stands before the handles of another session. Its id would cost more than a passage."""
    return f"{fingerprint(session_id)[:6]}/"
