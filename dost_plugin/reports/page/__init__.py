"""The HTML report: one file that shows what the model got in a replayed or a live session, and why."""
