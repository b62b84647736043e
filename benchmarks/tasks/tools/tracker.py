"""A stand-in for an issue tracker's command line. It knows one ticket: `tracker show MM-41`."""

import sys
from pathlib import Path


def main():
    if sys.argv[1:] != ["show", "MM-41"]:
        sys.exit("usage: tracker show MM-41")
    print(Path(__file__).with_name("ticket.md").read_text(encoding="utf-8"))
