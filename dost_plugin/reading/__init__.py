"""Reads what a call did from its arguments and output, whichever host's tools it used."""
