"""`dost tools`: shows the tools that this project calls, or how tools rank for a request."""

from __future__ import annotations

from typing import TYPE_CHECKING, BinaryIO

import click

from dost_plugin.cli._session import stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say, table
from dost_plugin.core.errors import DostError, StoreError

if TYPE_CHECKING:
    from dost_plugin.retrieval.catalogue import Match
    from dost_plugin.retrieval.usage import UsageRecord
    from dost_plugin.strategies.rules.tool_selection import ToolSelectionSettings


@click.command()
@click.argument("query", required=False)
@click.option(
    "--from",
    "file",
    type=click.File("rb"),
    help="A list of tools, a captured request or an MCP tools/list reply; - reads standard input.",
)
@click.option("--top", type=click.IntRange(min=1), help="How many to show. For a QUERY the default is 15.")
@click.option("--encoder", help="A hub id, a folder, or off. The default comes from the settings.")
@json_option
def tools(
    query: str | None, file: BinaryIO | None, top: int | None, encoder: str | None, as_json: bool
) -> None:
    """Show the tools that this project calls, or how the tools in a file rank for QUERY."""
    from dost_plugin.reports.sessions import project_of
    from dost_plugin.retrieval.usage import UsageRecord
    from dost_plugin.strategies.rules.tool_selection import ToolSelectionSettings
    from dost_plugin.strategies.rules.tool_selection.learning import load_usage

    if query is None and (file or encoder):
        raise click.UsageError("Ranking needs a QUERY: the words of a request, in quotes.")
    if query is not None and file is None:
        raise click.UsageError("A QUERY needs --from, with the file whose tools to rank.")
    sessions = stored_sessions()
    settings = sessions.settings.rules.get("tool_selection") or ToolSelectionSettings()
    assert isinstance(settings, ToolSelectionSettings)
    if query is None or file is None:
        _show_usage(load_usage(project_of(sessions, None)), settings, top, as_json)
        return
    try:
        usage = load_usage(project_of(sessions, None)) if settings.learn else UsageRecord()
    except StoreError as error:
        say(f"{error} Ranking without the project's record.", err=True)
        usage = UsageRecord()
    _show_ranking(query, file, usage, settings, top or 15, encoder, as_json)


def _show_usage(usage: UsageRecord, settings: ToolSelectionSettings, top: int | None, as_json: bool) -> None:
    shown = list(usage.tools.items())[:top]
    if as_json:
        print_json({"tools": [{"name": name, **use.model_dump(exclude={"words"})} for name, use in shown]})
        return
    if shown:
        rows = (
            [name, f"{use.weight:.1f}", f"{use.calls:,}", ", ".join(use.partners[:3])] for name, use in shown
        )
        table(["Tool", "Weight", "Calls", "Called with"], rows, text_columns=(0, 3))
        say("\nWeight is a fading count of turns. `dost forget --project` clears the record.")
    else:
        say("DOST has no record of this project's tools. It counts calls to those that are not pinned.")
    if not (settings.enabled and settings.learn):
        say("The settings switch off rules.tool_selection or its `learn`, so no record is kept or used.")


def _show_ranking(
    query: str,
    file: BinaryIO,
    usage: UsageRecord,
    settings: ToolSelectionSettings,
    top: int,
    encoder: str | None,
    as_json: bool,
) -> None:
    from dost_plugin.providers.tool_file import read_tools
    from dost_plugin.retrieval.catalogue import Catalogue
    from dost_plugin.retrieval.choice import Ranker, choose
    from dost_plugin.retrieval.encoders import Encoders
    from dost_plugin.settings import paths

    if not query.strip():
        raise DostError("The query is empty. Give the words of a request, in quotes.")
    declared = read_tools(file, getattr(file, "name", "The input"))

    name = None if encoder == "off" else encoder or settings.encoder
    encoders = Encoders(paths.home(), lambda text: None)
    if name and not encoders.wait(name):
        say(encoders.problem(name) or "", err=True)
    pinned = [tool.name for tool in declared if settings.pins(tool.name)]
    catalogue = Catalogue([tool for tool in declared if not settings.pins(tool.name)])
    ranker = Ranker(catalogue, catalogue.ready_encoder(encoders, name), usage)
    sent = {tool for tool, _ in choose(ranker, query, "", [], settings.max_tools)}
    ranking = ranker.rank(query, top)

    if as_json:
        rows = [_as_json(match, match.tool.name in sent) for match in ranking]
        print_json({"encoder": name if ranker.encoder else None, "pinned": pinned, "ranking": rows})
        return
    _print_table(ranking, sent)
    method = f"keywords and {name}" if ranker.encoder else "keywords alone"
    say(f"\n{len(ranking)} of {len(catalogue.tools)} tools, by {method}.")
    if pinned:
        say(f"Pinned, so always sent: {', '.join(pinned)}")
    if not any(match.is_clear for match in ranking):
        say("No tool scores clearly. Later in a conversation, those of the turn before would stay.")


def _as_json(match: Match, is_sent: bool) -> dict[str, object]:
    return {
        "name": match.tool.name,
        "score": match.score,
        "bm25": match.keywords,
        "vector": match.similarity,
        "habit": match.bonus,
        "tokens": match.tool.tokens,
        "sent": is_sent,
    }


def _print_table(ranking: list[Match], sent: set[str]) -> None:
    columns = ["#", "Tool", "Score", "BM25", "Vector", "Habit", "Tokens", "Sent"]
    if not any(match.bonus for match in ranking):
        columns.remove("Habit")
    rows = []
    for rank, match in enumerate(ranking, 1):
        cells = {
            "#": str(rank),
            "Tool": match.tool.name,
            "Score": f"{match.score:.2f}",
            "BM25": f"{match.keywords:.2f}",
            "Vector": "-" if match.similarity is None else f"{match.similarity:.2f}",
            "Habit": f"+{match.bonus:.2f}" if match.bonus else "",
            "Tokens": f"{match.tool.tokens:,}",
            "Sent": "yes" if match.tool.name in sent else "",
        }
        rows.append([cells[column] for column in columns])
    table(columns, rows, text_columns=(columns.index("Tool"), columns.index("Sent")))


COMMANDS = [tools]
