"""`dost report`."""

from pathlib import Path

import click

from dost_plugin.cli._session import chosen, session_option, stored_sessions
from dost_plugin.cli._terminal import say
from dost_plugin.core.errors import DostError

no_content_option = click.option(
    "--no-content", is_flag=True, help="Leave the conversation out of the page, so that it can be shared."
)


@click.command()
@click.option(
    "--html",
    default="dost-report.html",
    show_default=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="The file to write.",
)
@click.option("--project", is_flag=True, help="Every session of this project, with their total.")
@no_content_option
@session_option
def report(html: Path, project: bool, no_content: bool, session: str | None) -> None:
    """Write a page that shows what the model got in a session, and why."""
    from dost_plugin.reports.report.page import Report

    if project and session:
        raise click.UsageError("Give --project or --session, not both.")
    page = Report(content=not no_content)
    if project:
        for each in stored_sessions().here():
            try:
                page.add_live(each.journal)
            except DostError as error:
                say(f"Left out the session {each.name!r}: {error}", err=True)
    else:
        page.add_live(chosen(session).journal)
    if not page:
        raise DostError("This project has no session to report on. `dost doctor` checks the hook-up.")
    say(page.write(html, "This project's sessions"))


COMMANDS = [report]
