"""`dost replay`."""

import io
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dost_plugin.cli._terminal import json_option, print_json, say
from dost_plugin.cli.report import no_content_option
from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Host, hosts_with

if TYPE_CHECKING:
    from dost_plugin.reports.replay.batch import Batch


@click.command()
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
    help="balanced, dcp or dost. Give several, or a list with commas, to compare them.",
)
@click.option("--model", help="Use this model's prices and window in place of the recorded one's.")
@click.option(
    "--html",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Also write a report to this file.",
)
@no_content_option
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
    from dost_plugin.cli import _replay_output as output
    from dost_plugin.hosts.transcripts.files import files_in, host_paths, read
    from dost_plugin.reports.replay.batch import Batch
    from dost_plugin.reports.replay.settings import replay_settings
    from dost_plugin.reports.report.page import Report

    if not paths and not hosts:
        raise click.UsageError("Name a transcript or a folder, or use --from.")
    if no_content and not html:
        raise click.UsageError("--no-content is for the page that --html writes.")
    names = [name.strip() for names in presets for name in names.split(",") if name.strip()]
    batch = Batch(read, replay_settings(list(dict.fromkeys(names)), partial(say, err=True)), model)
    files = files_in([*paths, *(path for host in hosts for path in host_paths(host))])
    if html and html.resolve() in (file.resolve() for file in files):
        raise DostError(f"--html would overwrite {html}, which is being replayed.")

    page = Report(content=not no_content)
    if html:
        batch.observe = page.add_replay
    _run(batch, files)
    _name_what_was_left(batch, paths)
    if not batch.results:
        raise DostError("Found no session to replay.")
    try:
        if as_json:
            print_json(output.as_json(batch))
        else:
            output.print_tables(batch)
    finally:  # also when the reader of a pipe has left
        if html:
            say(page.write(html, "Replayed sessions"), err=as_json)


def _run(batch: "Batch", files: list[Path]) -> None:
    def advance(files_done: int, share: float) -> None:
        bar.update(max(int(100 * (files_done + share)) - bar.pos, 0))

    screen = sys.stderr if sys.stderr.isatty() else io.StringIO()
    with click.progressbar(length=100 * len(files), file=screen) as bar:
        for number, file in enumerate(files):
            bar.label = f"File {number + 1:,} of {len(files):,}"
            batch.add(file, partial(advance, number))


def _name_what_was_left(batch: "Batch", named: tuple[Path, ...]) -> None:
    """Folders hold many files that are no transcripts, so past a few those are only counted."""
    strays = [file for file in batch.no_session if file not in named]
    unlisted = set(strays[10:])
    for file, cause in (batch.unreadable | batch.no_session).items():
        if file not in unlisted:
            say(f"Cannot replay {file}: {cause.rstrip('.')}.", err=True)
    if unlisted:
        say(f"{len(unlisted):,} more files hold no session; --json lists them.", err=True)


COMMANDS = [replay]
