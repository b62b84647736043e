"""`dost run`: starts a host behind a proxy of its own. One module wires each host, and edits no file."""
