"""One request's way: `engine` finds the `session`, `pipeline` runs the hooks, the `planner` lands
their edits, and the `journal` keeps the outcome."""
