# The smallest request, as for local or uncached models: a few tools, the text of the last two turns,
# and a short record of the rest in the system message.
planner:
  timing: immediate
digest:
  place: system
  max_tokens: 1500
rules:
  tool_selection:
    each_turn: true
    min_tokens: 0
    overview_tokens: 20
  fold:
    raw_turns: 2
    min_tokens: 1500
judgment:
  # Turns are folded as they end, which leaves a summary by the model little to gain.
  compress: off
  nudge: off
  rolling_summary:
    threshold: 1500
