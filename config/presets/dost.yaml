# The smallest request, as for local or uncached models.
planner:
  timing: immediate
rules:
  tool_selection:
    each_turn: true
    min_tokens: 0
    overview_tokens: 20
