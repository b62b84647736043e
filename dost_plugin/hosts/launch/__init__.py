"""`dost run` starts a host behind a proxy of its own, and edits none of the host's files."""
