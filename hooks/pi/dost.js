// DOST's pi extension. All pruning happens in a Python child; this side only carries requests to it.
// pi loads it anew for each session.

import { runCommand } from "../shared/child.js"
import { beforeCompaction, beforeTreeSummary } from "./compaction.js"
import { Session, parentOf } from "./session.js"

// The session that /new or /fork has just ended. Only the process outlives a session.
const ENDED = Symbol.for("dost.ended")

/** `python` is the interpreter that has DOST, and `timeout` the seconds that a request may wait for it. */
export default function (pi, { python, timeout = 30 }) {
  // -P keeps the project's own modules from shadowing Python's.
  const module = (name) => [python, "-P", "-m", name]
  let session

  pi.on("session_start", (_, ctx) => {
    const earlier = globalThis[ENDED] ?? parentOf(ctx.sessionManager)
    delete globalThis[ENDED]
    session = new Session(ctx, { command: module("dost_plugin.hosts.pi"), timeout, earlier })
  })
  pi.on("session_shutdown", ({ reason }) => {
    if (reason === "new" || reason === "fork") globalThis[ENDED] = session?.id
    return session?.close()
  })

  // Not at the start, where pi's screen would wait for Python, nor for a model that DOST cannot serve.
  pi.on("before_agent_start", async (_, ctx) => {
    for (const { name, description, inputSchema: parameters } of await session.newTools(ctx.model)) {
      const taken = pi.getAllTools().some((tool) => tool.name === name)
      const execute = async (_, args) => ({ content: [{ type: "text", text: await session.tool(name, args) }] })
      pi.registerTool({ name: taken ? `dost_${name}` : name, label: name, description, parameters, execute })
    }
  })

  pi.on("context", () => void (session.warming = false))
  pi.on("cache_warming_decision", () => void (session.warming = true))
  pi.on("before_provider_request", ({ payload }, ctx) => session.request(payload, ctx.model))
  pi.on("after_provider_response", (response) => session.answered(response))
  pi.on("message_end", ({ message }) => (message.role === "assistant" ? session.replied(message) : undefined))
  pi.on("tool_execution_end", ({ toolCallId, isError }) => session.called(toolCallId, isError))
  pi.on("agent_settled", () => session.turnEnded())
  pi.on("session_before_compact", (event, ctx) => beforeCompaction(session, event, ctx.sessionManager))
  pi.on("session_before_tree", (event) => beforeTreeSummary(session, event))

  pi.registerCommand("dost", {
    description: "See and steer DOST: context, stats, pin, sweep, ...",
    async handler(line, ctx) {
      await session.started
      const typed = { directory: ctx.cwd, timeout: 10 * timeout, session: session.id, line }
      const { output, prompt } = await runCommand(module("dost_plugin"), typed)
      session.show(output)
      await session.showStatus()
      if (prompt) pi.sendUserMessage(prompt, { deliverAs: "followUp" })
    },
  })
}
