"""`dost doctor`."""

import sys
from dataclasses import asdict

import click

from dost_plugin.cli._session import session_option
from dost_plugin.cli._terminal import json_option, print_json, say


@click.command()
@click.option("--download", is_flag=True, help="Fetch the embedding models now, and check that they load.")
@session_option
@json_option
def doctor(download: bool, session: str | None, as_json: bool) -> None:
    """Check the settings, store, models and hosts, and whether requests arrive.

    It connects to each host's provider, with no credential. It exits with 1 if there is a problem,
    but not for a warning.
    """
    from dost_plugin.hosts.doctor import examine

    findings = list(examine(session, download=download))
    healthy = all(finding.status != "problem" for finding in findings)
    if as_json:
        print_json({"healthy": healthy, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            text = finding.text + (f"\nFix: {finding.fix}" if finding.fix else "")
            say(f"{finding.status:9}{finding.subject:13}" + text.replace("\n", "\n" + " " * 22))
    if not healthy:
        sys.exit(1)


COMMANDS = [doctor]
