# Deduplication and error purging on every request. `compress` is nudged, never forced, and no
# threshold folds anything; only a view that would overflow the window is cut.
planner:
  timing: immediate
rules:
  tool_selection: off
  fold: off
  tidy: off
  repeats:
    pointers: false
