"""`dost forget`."""

import click

from dost_plugin.cli._session import session_option, stored_sessions
from dost_plugin.cli._terminal import say


@click.command()
@click.option("--project", is_flag=True, help="This project's sessions, its pins and its record of tools.")
@click.option("--all", "everything", is_flag=True, help="All that, for every project.")
@click.option("--yes", is_flag=True, help="With --project or --all, do not ask.")
@session_option
def forget(project: bool, everything: bool, yes: bool, session: str | None) -> None:
    """Delete what DOST has stored of a session. The host's own transcript stays."""
    import shutil

    from dost_plugin.reports.live.projects import project_of
    from dost_plugin.reports.live.sessions import damaged_stores
    from dost_plugin.store.project import PREFIX

    sessions = stored_sessions()
    stored, damaged = sessions.store.sessions(), damaged_stores() if everything else []
    if everything:
        names = list(stored)
        projects = sum(name.startswith(PREFIX) for name in names)
        what = f"all {_several(len(names) - projects, 'stored session')}"
        what += f", the pins and tool records of {_several(projects, 'project')}" if projects else ""
        what += f" and {_several(len(damaged), 'damaged store')} set aside" if damaged else ""
    elif project:
        shared = project_of(sessions, session)
        names = [*shared.sessions(), shared.journal.session]
        what = f"the {_several(len(names) - 1, 'session')}, the pins and the tool record of {shared.root}"
    else:  # a whole id needs none of its rows to be readable
        names = [session if session and session in stored else sessions.choose(session).name]
        what = f"session {names[0]}"
    if (everything or project) and not yes and (damaged or stored.keys() & names):
        click.confirm(f"Delete {what}? (--yes skips this question)", abort=True)
    for name in names:
        sessions.store.forget(name, purge=False)
    sessions.store.purge()
    for folder in damaged:
        shutil.rmtree(folder)
    say(f"Deleted {what}. A session that goes on is stored again, from the history that its host sends.")


def _several(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


COMMANDS = [forget]
