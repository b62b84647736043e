// DOST's mod for Claude Code. It points each request at DOST's background process, which does the pruning.
// It also serves /dost, DOST's tools, the status line and compaction. All decisions are made in Python, by
// a helper process that lasts as long as the session: dost_plugin/hosts/claude/mod.py.
//
// If DOST cannot run, requests go straight to the provider, and the status line says so.

import { PYTHON } from "./python.js"

// -P keeps the project's own modules from shadowing Python's.
const HELPER = [PYTHON, "-P", "-m", "dost_plugin.hosts.claude.mod"]
const TOOL_PREFIX = "mcp__dost__"
const CONTINUED = "This session is being continued from a previous conversation that ran out of context."
const BROKEN = "DOST cannot start. Install it again, then run `dost install claude`"

let active = false // whether this mod routes the session's requests
let direct = {} // the base URL as the user had it
let problem // why requests go straight to the provider, while they do
let applied // the variables that were last set, as JSON
let knownEnvironment // the result of `environment` after they were set
const tools = new Map()

export function register(on) {
  on("session.start", async ($, e, next) => {
    const description = "See and steer DOST: status, context, why, pin, stats, ..."
    await $.command.register({ name: "dost", description, argumentHint: "[command]", immediate: true })
    try {
      knownEnvironment = await environment($)
      const started = await ask($, "start")
      active = started.active
      await setEnv($, started.env)
    } catch (error) {
      report($, error)
    }
    if (active) await route($, true)
    return next(e)
  })

  // The route is checked before each request, since another program may have taken the port. A hook on
  // `turn.step` must pass on every piece of the reply, which is slow, so it serves only a turn's first request.
  on("turn.step", { index: 0 }, async function* ($, e, next) {
    if (active) await route($, true)
    return yield* next(e)
  })
  on("classic.PostToolBatch", routeAfter)
  on("classic.Stop", routeAfter) // One of the user's own hooks may make the agent go on.
  on("classic.SubagentStop", routeAfter)
  on("classic.PostModelSwitch", async ($, e, next) => {
    if (active) await route($, true)
    return next(e)
  })

  // After any edit of settings.json, Claude Code reads its settings and applies their `env` again. That cannot
  // wait for the next turn: some requests, as for a title, pass no hook.
  on("settings.read", async ($, e, next) => {
    if (active && next.origin.plugin === "engine") {
      await exemptLoopback($)
      for (const delay of [1, 100, 1000]) $.clock.after(delay, () => exemptLoopback($).then(() => route($, true)))
    }
    return next(e)
  })

  on("turn.complete", async ($, e, next) => {
    if (active && !e.agentId) await refresh($)
    return next(e)
  })

  on("classic.SessionStart", async ($, e, next) => {
    const { CLAUDE_PID: screen } = await $.process.hookEnv()
    await ask($, "shown", { session: e.session_id, screen, cleared: e.source === "clear" })
    if (active) await refresh($, e.session_id)
    return next(e)
  })

  on("session.end", { reason: "unload" }, async ($, e, next) => {
    await setEnv($, direct)
    return next(e)
  })

  on("command.run", { command: "dost" }, async ($, e) => {
    const text = await runCommand($, e.args)
    if (active) await refresh($)
    return { text: withoutName(text), isTextDisplayOnly: true }
  })

  // The pattern matters: Claude Code turns some features off for every tool that a hook may match.
  on("tool.call", { tool: /^mcp__dost__/ }, async ($, e, next) => {
    if (!tools.has(e.tool)) return next(e)
    const { tool, tool_use_id, agentId, consent, requestMeta, ...values } = e
    return ask($, "tool", { name: tool.slice(TOOL_PREFIX.length), arguments: values }).then(
      ({ text }) => ({ result: text }),
      (error) => ({ deny: `${tool} is unavailable for now (${error.message}). Carry on without it.` }),
    )
  })

  on("session.compact", async ($, e, next) => {
    if (!active) return next(e)
    await route($, true)
    if (e.agentId || problem) return next(e)
    const at = startOfLastReply(e.messages, await $.session.messages({ as: "api" }))
    const earlier = e.messages.slice(0, at)
    const { text } = await ask($, "digest", {
      call_id: earlier.flatMap((message) => message.toolUses).at(-1)?.tool_use_id ?? null,
      words: earlier.findLast(({ role, text }) => role === "user" && text)?.text.trim().slice(0, 80) ?? "",
    })
    if (!text) return next(e)
    const digest = { role: "user", text: `${CONTINUED}\n\n${text}`, toolUses: [] }
    if (!e.instructions) return { messages: [digest, ...e.messages.slice(at)] }
    const summarised = await next(e) // Only a model can follow instructions.
    return summarised.messages ? { ...summarised, messages: [digest, ...summarised.messages] } : summarised
  })
}

// The digest covers the latest request, which is everything but its reply. This finds the row at which that
// reply starts. Tool results can stand among the reply's rows.
function startOfLastReply(rows, messages) {
  const blocks = messages.findLast(({ role }) => role === "assistant")?.content ?? []
  const firstCall = Array.isArray(blocks) && blocks.find(({ type }) => type === "tool_use")?.id
  let at = rows.findIndex(({ toolUses }) => toolUses.some(({ tool_use_id }) => tool_use_id === firstCall))
  if (at < 0) at = rows.findLastIndex(({ role }) => role === "assistant")
  while (rows[at - 1]?.role === "assistant") at--
  return Math.max(at, 0)
}

// Routing.

let routing = Promise.resolve()
let routed // the project, session and window that the helper is told

async function routeAfter($, e, next) {
  const result = await next(e)
  if (active) await route($, false)
  return result
}

// With `lookAgain`, the session's id, folder, window and environment are read anew. Each question to Claude
// Code takes CPU time, so in the middle of a turn the last answers are used.
// Subagents' requests overlap, so each waits until the one before has finished changing the variables.
function route($, lookAgain) {
  routing = routing.then(() => routeNow($, lookAgain)).catch(() => {})
  return routing
}

async function routeNow($, lookAgain) {
  try {
    // A running helper cannot see a change to the environment, so it is replaced.
    if (lookAgain && (await environment($)) !== knownEnvironment) {
      applied = undefined
      await inTurn(() => stopHelper($))
    }
    if (lookAgain || !routed) routed = { ...(await place($)), window: (await $.session.usage()).context.window }
    const answer = await askHelper($, "route", routed)
    direct = answer.direct ?? direct
    if (answer.error) throw new Error(answer.error)
    if (!(await apply($, answer.env))) {
      active = false
      await ask($, "refused")
      throw new Error("Claude Code keeps mods from its requests here. Run `dost install claude` again")
    }
    problem = undefined
    await declareTools($, answer.tools)
    show($, answer)
  } catch (error) {
    await apply($, direct)
    report($, error)
  }
}

// A NO_PROXY in the settings replaces the one that the helper gave. Without 127.0.0.1 in it, a request for DOST
// would take the user's key to the network proxy in clear text. This is quicker than asking a new helper.
async function exemptLoopback($) {
  const current = { NO_PROXY: await $.env.get("NO_PROXY"), no_proxy: await $.env.get("no_proxy") }
  for (const [name, value] of Object.entries(current)) {
    const exempt = value?.split(/[\s,]+/).filter(Boolean)
    if (!exempt || value === "*" || exempt.includes("127.0.0.1")) continue
    await setEnv($, { [name]: [...exempt, "127.0.0.1"].join(",") })
  }
}

// Sets the variables unless they are set already, and says whether Claude Code allowed it.
async function apply($, env) {
  if (applied === JSON.stringify(env)) return true
  const allowed = await setEnv($, env)
  applied = allowed ? JSON.stringify(env) : undefined
  knownEnvironment = await environment($)
  return allowed
}

// A text that changes when the environment does. An edit of settings.json applies its `env` again, which
// also puts its base URL back.
async function environment($) {
  const values = await Promise.all([
    $.settings.read({ key: "env" }),
    $.env.get("ANTHROPIC_BASE_URL"),
    $.env.get("ANTHROPIC_BEDROCK_BASE_URL"),
    $.env.get("ANTHROPIC_VERTEX_BASE_URL"),
    $.env.get("NO_PROXY"),
    $.env.get("no_proxy"),
  ])
  return JSON.stringify(values)
}

// A mod must spell out each variable that it sets.
async function setEnv($, env) {
  const setters = {
    ANTHROPIC_BASE_URL: (value) => $.env.set("ANTHROPIC_BASE_URL", value),
    ANTHROPIC_BEDROCK_BASE_URL: (value) => $.env.set("ANTHROPIC_BEDROCK_BASE_URL", value),
    ANTHROPIC_VERTEX_BASE_URL: (value) => $.env.set("ANTHROPIC_VERTEX_BASE_URL", value),
    CLAUDE_CODE_GATEWAY_HINT_HEADERS: (value) => $.env.set("CLAUDE_CODE_GATEWAY_HINT_HEADERS", value),
    NO_PROXY: (value) => $.env.set("NO_PROXY", value),
    no_proxy: (value) => $.env.set("no_proxy", value),
  }
  try {
    for (const [name, value] of Object.entries(env)) {
      if ((await setters[name](value ?? undefined))?.deny) return false
    }
    return true
  } catch {
    return false
  }
}

async function declareTools($, wanted) {
  for (const [name, { spec, dispose }] of tools) {
    if (wanted.some((tool) => JSON.stringify(tool) === spec)) continue
    tools.delete(name)
    await dispose()
  }
  for (const tool of wanted.filter(({ name }) => !tools.has(TOOL_PREFIX + name))) {
    const { dispose } = await $.tool.register({ ...tool, isDeferred: false })
    tools.set(TOOL_PREFIX + tool.name, { spec: JSON.stringify(tool), dispose })
  }
}

// The helper process. dost_plugin/transport/stdio.py describes its JSON lines.

let helper // `{ token, output }` while it runs
let lastId = 0
let queue = Promise.resolve()

// Runs `work` after all that was asked earlier, since one pipe carries every answer.
function inTurn(work) {
  const result = queue.then(work)
  queue = result.catch(() => {})
  return result
}

async function place($) {
  return { project: await $.session.root(), session: await $.session.id() }
}

async function ask($, verb, values) {
  const answer = await askHelper($, verb, { ...(await place($)), ...values })
  if (answer.error) throw new Error(answer.error)
  return answer
}

function askHelper($, method, params) {
  return inTurn(async () => {
    for (let tries = 0; tries < 2; tries++) {
      try {
        const { result, error } = await exchange($, { id: ++lastId, method, params })
        return result ?? { error }
      } catch {
        await stopHelper($) // It has died, or never started.
      }
    }
    return { error: BROKEN }
  })
}

async function exchange($, message) {
  helper ??= { token: (await $.process.open({ argv: HELPER })).token, output: "" }
  await $.process.send({ token: helper.token, text: JSON.stringify(message) + "\n" })
  while (true) {
    const lines = helper.output.split("\n")
    helper.output = lines.pop()
    // Any other line is the answer to a call that was interrupted, or a banner that Python printed.
    const answer = lines.find((line) => line.startsWith(`{"id": ${message.id},`))
    if (answer) return JSON.parse(answer)
    const piece = await $.process.read({ token: helper.token })
    if (!piece.stream) throw new Error("The helper has exited.")
    if (piece.stream === "stdout") helper.output += piece.text
  }
}

async function stopHelper($) {
  const token = helper?.token
  helper = undefined
  if (token !== undefined) await $.process.close({ token }).catch(() => {})
}

// A command gets a process of its own, so that a slow one holds up no request.
async function runCommand($, line) {
  const stdin = JSON.stringify({ ...(await place($)), line })
  const run = await $.process.run([...HELPER, "command"], { stdin, timeoutMs: 120_000 }).catch(() => undefined)
  if (run?.exitCode !== 0) return BROKEN
  const { text, error } = JSON.parse(run.stdout)
  return text ?? error
}

// What the user sees.

async function refresh($, session) {
  if (problem) return
  show($, await ask($, "news", session && { session }).catch(() => ({ notices: [] })))
}

// Claude Code puts the mod's name in front of its text.
const withoutName = (text) => text?.replace(/^DOST: /, "")

function show($, { status, notices }) {
  $.ui.status(withoutName(status))
  for (const notice of notices) $.ui.log(notice)
}

function report($, { message }) {
  $.ui.status("not in use; requests go straight to the provider")
  if (problem !== message) $.ui.log(message)
  problem = message
}
