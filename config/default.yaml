# yaml-language-server: $schema=schema.json
# Every setting at its default; written by docs/make_settings.py, and not read by DOST.
# Copy only the lines that you change into your own file: a copied value overrides the preset.

# With `false`, or `DOST_DISABLED=1`, requests pass through and nothing is stored.
enabled: true
# The starting point for all other settings. `balanced` shrinks results and folds old steps whenever
# that lowers the cost. `cautious` shrinks results without loss, and folds only when the window or a
# price step is near. `dcp` removes repeated and failed calls, and leaves it to the model to
# summarise its work. `dost` sends the smallest request that it can, for local models and models
# without a cache.
preset: balanced
# DOST acts only when you tell it to, with `dost sweep` or `dost compress`.
manual: false
# This share of whole sessions runs without DOST, so that `dost stats` can compare real costs.
holdout: 0
# OpenCode shows a short message at each rewrite.
toasts: true
# A `redis://` URL shares state between machines. Unset, it is SQLite under `$DOST_HOME`. Needs
# trust.
store: null
# How long an unused session stays in the store. Needs trust.
keep_sessions: 30d
# A folder whose files replace those of the same name in DOST's `config/prompts/`. Needs trust.
prompts: null
# Python files that hold strategies, such as `./mask.py`. A project's are added to your own. Needs
# trust.
plugins: []

# What no strategy may change. Names and globs match in any letter case.
protect:
  # Calls that stay in view with their results: a tool's glob, or a pattern such as `Bash(terraform
  # *)`.
  tools: []
  # Calls whose results arrive exactly as they are, but can still be folded later. Written like
  # `tools`.
  from_shrinking: []
  # Globs of files, such as `**/docs/plan.md`; calls that name one stay in view.
  files: []
  # Globs of tools whose latest call stays in view: the current to-do list and plan.
  latest: [todowrite, todoread, write_todos, update_plan, exitplanmode, plan_*]
  # Globs of tools and files that load a skill or a plan; the latest version of each stays in view.
  skills: [skill, use_skill, activate_skill, '**/SKILL.md', '**/plans/*.md']

# How to tell that a call failed, where neither the wire nor the host says so.
failures:
  # Regular expressions, searched in the first and last 400 characters of a result. Needs trust.
  patterns:
    - '\A\s*(?:<tool_use_error>|(?:OBSERVATION:\s*)?(?i:error|fatal)\b ?[:\[])'
    - '\A(?:File not found|Could not find oldString|Script failed|apply_patch verification failed)'
    - '(?m)^\[?(?:Process |(?:The c|C)ommand )?(?:exited with|finished with exit|[Ee]xit) [Cc]ode:? -?[1-9]'
    - '(?<!\\)"(?:exit_code|returncode)": ?-?[1-9]|\A<returncode>-?[1-9]'

# When DOST rewrites content that it has already sent, which costs a cache miss.
planner:
  # `cheapest` holds edits back until a rewrite pays for itself. `immediate` applies them on every
  # request. `at_limit` waits until the window, a price step or `max_tokens` is near.
  timing: cheapest
  # DOST rewrites once waiting has cost this many times what the rewrite would. Raise it to fold
  # less often. A cache that has expired makes a rewrite free, so DOST then folds whatever this
  # says.
  patience: 1.5
  # The most that DOST may add to a session's cost, if the session ends just after a rewrite.
  risk: 3%
  # Past this size, DOST rewrites whatever that costs, if the view shrinks by a quarter. Setting it
  # can only make DOST fold more often.
  max_tokens: null

# The digest is the text that stands in for folded steps.
digest:
  # Scales how much quoted output and how many whole reads stay in view after a fold. 0 keeps none.
  detail: 1.0
  # The most that the digest may take. It also never takes more than two fifths of the window.
  max_tokens: 40k
  # Whether the digest stands in the `conversation` or in the `system` message. Tool output never
  # goes in the system message.
  place: conversation

# Overrides for what DOST knows of a model. Unset figures come from litellm's table.
model:
  # The context window. A window that the host reports wins.
  window: null
  # The price of a cached token, as a share of a fresh one; 1 says that there is no cache.
  cache_read: null
  # The price of writing a token to the cache, as a multiple of a fresh one.
  cache_write: null
  # How long an unused cache lives, such as `5m`.
  cache_lifetime: null
  # The request size above which every token costs more.
  price_step: null
  # US dollars for a million fresh input tokens.
  input_price: null

# The deterministic strategies, by name.
rules:

  # Cuts a view that would overflow the window, even at the cost of protected content.
  backstop:
    enabled: true

  # Of equal calls, only the latest result stays, if it is the same or the call only looks again.
  deduplication:
    enabled: true

  # Old steps are replaced, whole, by a digest. The `digest` settings say what that holds.
  fold:
    enabled: true
    # This many of the latest steps stay as they are, unless they exceed `raw_tokens`.
    raw_steps: 4
    # The most that those steps may take together. Unset, it is 2,000 tokens for each of
    # `raw_steps`.
    raw_tokens: null
    # Above 0, each finished turn's calls are folded, and the messages of this many turns stay.
    raw_turns: 0
    # What the agent has looked up for the current request stays, up to this size, until it acts.
    open_tokens: 48k
    # Steps are folded only when they come to at least this many tokens.
    min_tokens: 2k

  # Keeps the facts given to `dost pin` in view.
  pins:
    enabled: true

  # Some time after a call failed, its bulky arguments go. Its error text stays.
  purge_errors:
    enabled: true
    # The arguments go this many user messages after the failure.
    turns: 4
    # If set, they also go this many steps after it, if that comes first.
    steps: null

  # A result that says "unchanged" gets the text back if that has left the view.
  repeats:
    enabled: true
    # A result becomes a pointer if the same call's earlier output is equal, and still in view.
    pointers: true
    # With `pointers`, so do a file's lines that an earlier result shows at the same line numbers.
    runs: true

  # A new result loses its terminal noise, takes a shorter form, and is clipped if it is still long.
  tidy:
    enabled: true
    # The shorter forms in use. docs/shrinking.md shows each.
    forms: [numbers, hits, json, headers]
    # Whether a long result may be clipped. With `false`, shrinking leaves nothing out.
    clip: true
    # A longer result is clipped to this size, if the model can recall it. Source and diffs never
    # are.
    max_tokens: 6k

  # Sends only the tools that the turn needs. The model finds the others with `search_tools`.
  tool_selection:
    enabled: true
    # A hub id or a folder. `minishlab/potion-base-8M` is lighter; `off` ranks by keywords alone.
    # Needs trust.
    encoder: Xenova/all-MiniLM-L6-v2
    # The most tools that are chosen for a turn, besides pinned and recently used ones.
    max_tools: 5
    # Globs of tools that are always sent, such as `github_*`.
    pinned: []
    # The hosts' own tools, which are pinned too.
    core_tools:
      - bash
      - powershell
      - shell
      - shell_command
      - exec_command
      - write_stdin
      - execute_bash
      - read
      - write
      - edit
      - multiedit
      - apply_patch
      - str_replace_editor
      - glob
      - grep
      - view_image
      - webfetch
      - websearch
      - task
      - agent
      - skill
      - todowrite
      - todoread
      - update_plan
      - enterplanmode
      - exitplanmode
      - question
      - askuserquestion
      - request_user_input
      - toolsearch
      - exec
      - notebookedit
      - structuredoutput
      - finish
      - submit
      - final_answer
      - attempt_completion
    # A tool that was called or found stays for this many more turns.
    sticky_turns: 3
    # Hide nothing unless the tools that are not pinned are this large, or crowd the window.
    min_tokens: 6k
    # Replace the tools on each turn, whatever that costs in cache misses.
    each_turn: false
    # How much `search_tools` may say about the hidden tools.
    overview_tokens: 250
    # Hide tools even where the host cannot run `search_tools`.
    without_search: false
    # A tool that is brought in takes others along, up to this multiple of the turn's tools in
    # tokens.
    companions: 1
    # Keep a fading record of the tools that each project calls, and rank with it.
    learn: true
    # Where the provider can, bring tools in without a cache miss. Some gateways refuse that.
    defer: true

# The strategies that need a model's opinion, by name.
judgment:

  # The `compress` tool, with which the model replaces finished steps by its own summary.
  compress:
    enabled: true

  # Asks the model to call `compress` when you do, and with folding off when work looks finished.
  nudge:
    enabled: true
    # With folding off, how much finished work must be in view.
    min_tokens: 4k
    # With folding off, the share of the window from which the nudge is firm and needs no occasion.
    firm_at: 70%

  # The `recall` tool, with which the model gets back anything from the history.
  recall:
    enabled: true
    # The most that one call returns. A page of matches holds 2,500 at most.
    page_tokens: 4k
    # A hub id or folder of the model that finds a passage in other words; `off` uses keywords
    # alone. Needs trust.
    encoder: minishlab/potion-base-8M
    # Lets the model search the project's other sessions too, as `dost recall --project` does. Needs
    # trust.
    project: false

  # A fast model summarises all but the last two turns, in the background. Off until `model` is set.
  rolling_summary:
    enabled: true
    # The model that gets your history, by its litellm name, such as `groq/llama-3.1-8b-instant`.
    # Needs trust.
    model: null
    # The model's URL, if it is not its provider's usual one. Needs trust.
    api_base: null
    # How long the history must be, since the last summary, before the model is called.
    threshold: 30k
    # The most that one call sends; less if the model's window is known to be smaller.
    input_tokens: 6k
    # The most that the summary may take. One that is cut off there is not used.
    max_tokens: 600
    # How long to wait for the model.
    timeout: 1m

# Any settings, for those models only whose names match a glob.
models: {}
