"""`dost forget`."""

import click

from dost_plugin.cli._session import session_option, stored_sessions
from dost_plugin.cli._terminal import say
from dost_plugin.settings import paths


@click.command()
@click.option("--project", is_flag=True, help="Delete this project's sessions, pins and record of tools.")
@click.option("--all", "everything", is_flag=True, help="Delete all of that for every project.")
@click.option("--leftovers", is_flag=True, help="Delete only damaged stores and copies of deleted sessions.")
@click.option("--yes", is_flag=True, help="With --project or --all, do not ask.")
@session_option
def forget(project: bool, everything: bool, leftovers: bool, yes: bool, session: str | None) -> None:
    """Delete what DOST has stored of a session. The host's own transcript stays."""
    from dost_plugin.reports.sessions import project_of
    from dost_plugin.store import forgetting
    from dost_plugin.store.project import PREFIX
    from dost_plugin.store.windows import WINDOWS_PREFIX
    from dost_plugin.transport.daemon.state import remove_stored_credentials

    sessions = stored_sessions()
    stored = sessions.store.sessions()
    damaged = forgetting.damaged_stores(sessions.store)
    if everything:
        names = list(stored)
        projects = sum(name.startswith(PREFIX) for name in names)
        others = sum(name.startswith((PREFIX, WINDOWS_PREFIX)) for name in names)
        what = f"all {_count(len(names) - others, 'stored session')}"
        if projects:
            what += f", the pins and tool records of {_count(projects, 'project')}"
    elif project:
        shared = project_of(sessions, session)
        names = [*shared.sessions(), shared.journal.session]
        what = f"the {_count(len(names) - 1, 'session')}, the pins and the tool record of {shared.root}"
    elif leftovers or (damaged and not stored):
        names = []
        what = "what was left of deleted sessions"
    elif session and (session in stored or (damaged and not any(n.startswith(session) for n in stored))):
        # A whole id needs no readable row, and its session may be in a damaged store alone.
        names = [session]
        what = f"session {session}"
    else:
        names = [sessions.choose(session).name]
        what = f"session {names[0]}"
    if damaged:
        what += f", with {_count(len(damaged), 'damaged store')} that DOST had set aside"
    if (everything or project) and not yes and (damaged or stored.keys() & names):
        click.confirm(f"Delete {what}? (--yes skips this question)", abort=True)
    remove_stored_credentials()
    forgetting.forget(sessions.store, names, paths.home())
    say(f"Deleted {what}. A session that goes on is stored again, from the history that its host sends.")


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


COMMANDS = [forget]
