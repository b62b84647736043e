"""The commands that show what DOST saved: `stats`, `report` and `replay`."""

import io
import shutil
import sys
import time
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dost_plugin.cli._session import session_option, stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say
from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Host, hosts_with
from dost_plugin.settings.presets import describe_presets

if TYPE_CHECKING:
    from dost_plugin.reports.replay.batch import Batch

_GROUPS = ("day", "project", "model", "host", "key", "session")

_no_content_option = click.option(
    "--no-content", is_flag=True, help="Leave the conversation out of the page, so that it can be shared."
)


def _split_commas(values: tuple[str, ...]) -> list[str]:
    names = (name.strip() for value in values for name in value.split(","))
    return list(dict.fromkeys(filter(None, names)))


def _parse_groups(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    choice = click.Choice(_GROUPS, case_sensitive=False)
    return list(dict.fromkeys(choice.convert(name, option, context) for name in _split_commas(values)))


@click.command()
@click.option("--project", is_flag=True, help="Count every session of this project.")
@click.option("--all", "everything", is_flag=True, help="Count every session in the store.")
@session_option
@click.option("--since", metavar="WHEN", help="A day, a time, or how long ago: 2026-03-01, today, 7d.")
@click.option("--until", metavar="WHEN", help="The same kinds of value. A day counts whole.")
@click.option(
    "--by",
    multiple=True,
    metavar="NAME",
    callback=_parse_groups,
    help=f"Group by {', '.join(_GROUPS)}. Give several, or a list with commas.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each group, for a spreadsheet.")
@json_option
def stats(
    project: bool,
    everything: bool,
    session: str | None,
    since: str | None,
    until: str | None,
    by: list[str],
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show what was spent, what DOST saved, and any signs of harm.

    It covers one session. With --since, --until, --by or --csv it covers all sessions, unless --project or
    --session narrows that.
    """
    from dost_plugin.reports.savings import parse_period
    from dost_plugin.reports.stats import Scope, StatsReport

    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    scope: Scope = "project" if project else "session"
    if everything or ((since or until or by or as_csv) and not (project or session)):
        scope = "all"
    period = parse_period(since, until, time.time())
    report = StatsReport(stored_sessions(), scope, session, period, by)
    _name_sessions_left_out(report.savings.unreadable)
    if as_csv:
        click.echo(report.as_csv().encode(), nl=False)
    elif as_json:
        print_json(report.as_json())
    else:
        say(report.as_text())


@click.command()
@click.option(
    "--html",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The file to write. By default it is dost-report.html or, in a repository, a file in DOST's folder.",
)
@click.option("--project", is_flag=True, help="Include every session of this project, with their total.")
@_no_content_option
@session_option
def report(html: Path | None, project: bool, no_content: bool, session: str | None) -> None:
    """Write a page that shows what the model got in a session, and why."""
    from dost_plugin.reports.page.report import Report, default_path

    if project and session:
        raise click.UsageError("Give --project or --session, not both.")
    sessions = stored_sessions()
    page = Report(content=not no_content)
    if project:
        page.add_all_live([each.journal for each in sessions.here()])
        _name_sessions_left_out(page.left_out)
    else:
        page.add_live(sessions.choose(session).journal)
    if not page:
        raise DostError(
            "This project has no session to report on. `dost doctor` checks that DOST is attached."
        )
    say(page.write(html or default_path(sessions.folder), "This project's sessions"))


def _name_sessions_left_out(causes: dict[str, str]) -> None:
    for name, cause in causes.items():
        say(f"Left out the session {name!r}: {cause}", err=True)


@click.command(epilog="The presets:\n\n" + describe_presets("\n\n"))
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--from",
    "hosts",
    multiple=True,
    type=click.Choice(list(hosts_with(Host.transcripts))),
    help="Replay your own sessions of this host.",
)
@click.option(
    "--preset",
    "presets",
    multiple=True,
    metavar="NAME",
    help="Use this preset. Give several, or a list with commas, to compare them.",
)
@click.option("--model", help="Use this model's prices and window in place of the recorded model's.")
@click.option(
    "--html", type=click.Path(path_type=Path, dir_okay=False), help="Also write a report to this file."
)
@_no_content_option
@json_option
def replay(
    paths: tuple[Path, ...],
    hosts: tuple[str, ...],
    presets: tuple[str, ...],
    model: str | None,
    html: Path | None,
    no_content: bool,
    as_json: bool,
) -> None:
    """Show what DOST would have saved on recorded sessions.

    PATHS are transcripts of any host that --from lists, captured requests, lists of messages, or folders
    of them. No model is called, and your store is left alone.
    """
    from dost_plugin.hosts.transcripts.files import files_in, host_paths, read
    from dost_plugin.reports.page.report import Report
    from dost_plugin.reports.replay import output
    from dost_plugin.reports.replay.batch import Batch
    from dost_plugin.reports.replay.run import replay_settings
    from dost_plugin.reports.sessions import Sessions

    if not paths and not hosts:
        raise click.UsageError("Name a transcript or a folder, or use --from.")
    if no_content and not html:
        raise click.UsageError("--no-content is for the page that --html writes.")
    settings = replay_settings(_split_commas(presets), partial(say, err=True))
    files = files_in([*paths, *(path for host in hosts for path in host_paths(host))])
    if html and html.resolve() in (file.resolve() for file in files):
        raise DostError(f"--html would overwrite {html}, which is being replayed.")

    page = Report(content=not no_content)
    # The store is opened only for a transcript that names its session.
    sessions = cache(lambda: Sessions(partial(say, err=True)))
    batch = Batch(
        read,
        settings,
        model,
        on_session=page.add_replay if html else None,
        ran_behind_dost=lambda name: sessions().has_pruned(name),
    )
    _replay_with_progress(batch, files)
    for line in output.describe_left_out(batch, paths):
        say(line, err=True)
    if not batch.results:
        raise DostError("Found no session to replay.")
    try:
        if as_json:
            print_json(output.as_json(batch))
        else:
            say(output.as_text(batch, width=min(140, max(80, shutil.get_terminal_size((120, 0)).columns))))
    finally:  # the page is written even if the reader of a pipe has gone
        if html:
            page.left_out = {str(file): cause for file, cause in batch.left_out.items()}
            say(page.write(html, "Replayed sessions"), err=as_json)


def _replay_with_progress(batch: "Batch", files: list[Path]) -> None:
    def advance(files_done: int, share: float) -> None:
        bar.update(max(int(100 * (files_done + share)) - bar.pos, 0))

    screen = sys.stderr if sys.stderr.isatty() else io.StringIO()
    with click.progressbar(length=100 * len(files), file=screen) as bar:
        for number, file in enumerate(files):
            bar.label = f"File {number + 1:,} of {len(files):,}"
            batch.add(file, partial(advance, number))


COMMANDS = [stats, report, replay]
