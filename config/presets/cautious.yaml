# Shrinks results without loss, and folds only when the window or a price step is near.
planner:
  timing: at_limit
rules:
  tidy:
    clip: false
  tool_selection: off
judgment:
  compress: off
  nudge: off
