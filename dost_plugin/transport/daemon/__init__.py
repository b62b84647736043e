"""The background process: one proxy for all of a user's hosts and projects.

`server` runs in the process. `client`, `notes` and `state` run in the hosts' hooks, so they import little.
"""
