"""The background process: one proxy for all of a user's hosts and projects."""
