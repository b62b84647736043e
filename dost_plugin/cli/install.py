"""`dost install` and `dost uninstall`."""

import shutil
import sys
from collections.abc import Callable, Iterable

import click

from dost_plugin.cli._terminal import say
from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Host, host_named, hosts_with

_HOSTS = list(hosts_with(Host.install))
_host = click.argument("host", type=click.Choice(_HOSTS, case_sensitive=False), required=False)
_everywhere = click.option(
    "--global",
    "everywhere",
    is_flag=True,
    help="For all projects. OpenCode is otherwise set up for one.",
)


@click.command()
@_host
@_everywhere
@click.option("--yes", is_flag=True, help="With no host named, take all that are found and do not ask.")
def install(host: str | None, everywhere: bool, yes: bool) -> None:
    """Make a host's own command go through DOST.

    With no host named, it offers each one that is on PATH, for all projects.
    """
    if host:
        _report([host], lambda one: one.install(everywhere))
    elif found := list(filter(shutil.which, _HOSTS)):
        wanted = [one for one in found if yes or click.confirm(f"Install DOST in {one}?", default=True)]
        _report(wanted, lambda one: one.install(everywhere=True))
    else:
        raise DostError(f"None of {', '.join(_HOSTS)} is on PATH. Name one to set it up all the same.")


@click.command()
@_host
@_everywhere
def uninstall(host: str | None, everywhere: bool) -> None:
    """Take DOST out of a host, wherever it was installed.

    With no host named, it takes DOST out of all. What you have changed in a config since stays.
    """
    _report([host] if host else _HOSTS, lambda one: one.uninstall(everywhere or not host))

    from dost_plugin.transport.daemon import client, state

    if not state.destinations() and client.hello():
        say("DOST's background process stays for sessions that are still open. `dost daemon stop` ends it.")


def _report(names: list[str], action: Callable[[Host], Iterable[str]]) -> None:
    """Print what each host says. One host's error does not stop the others."""
    failed = False
    for name in names:
        try:
            for line in action(host_named(name)):
                say(line)
        except DostError as error:
            say(f"Error: {error}", err=True)
            failed = True
    if failed:
        sys.exit(1)


COMMANDS = [install, uninstall]
