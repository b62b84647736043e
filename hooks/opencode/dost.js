// DOST's OpenCode plugin. All pruning happens in a Python child; this side only carries requests to it.
//
// Options: `python`, the interpreter that has DOST (default: the `dost` command on PATH), and
// `timeout`, the seconds that a request may wait for it.

import { Child, runCommand } from "../shared/child.js"
import { STUB, Session } from "./session.js"
import { TAG, intercept } from "./wire.js"

// OpenCode asks for tools once. These are routed even if they are off just now, or the child is slow to start.
const BUILT_IN_TOOLS = ["compress", "recall", "search_tools"]
const REMEMBERED_SESSIONS = 32

async function server({ client, directory }, { python, timeout = 30 } = {}) {
  const user = messenger(client)
  // -P keeps the project's own modules from shadowing Python's.
  const command = python ? [python, "-P", "-m", "dost_plugin.hosts.opencode"] : ["dost", "opencode-child"]
  const dostCommand = python ? [python, "-P", "-m", "dost_plugin"] : ["dost"]
  const child = new Child({ command, directory, timeout, tell: user.tell })
  const offered = await child.ask("tools", {}).catch(() => [])
  const tools = new Set([...BUILT_IN_TOOLS, ...offered.map(({ name }) => name)])

  const sessions = new Map() // the most recently used comes last
  function session(id) {
    const found = sessions.get(id) ?? new Session(id, child, user)
    sessions.delete(id)
    if (sessions.size >= REMEMBERED_SESSIONS) sessions.delete(sessions.keys().next().value)
    sessions.set(id, found)
    return found
  }
  const wire = intercept((request) => session(request.session).request(request))

  const tool = (name) => ({
    description: STUB,
    args: {},
    execute: (args, { sessionID }) =>
      child.ask("call_tool", { session: sessionID, name, arguments: args }).catch((error) => {
        throw new Error(`${name} is unavailable for now (${error.message}). Carry on without it.`)
      }),
  })

  return {
    tool: Object.fromEntries([...tools].map((name) => [name, tool(name)])),

    config(config) {
      // An unused placeholder keeps the arguments out of the template, where OpenCode would run !`...`.
      const dost = { template: "$9999", description: "see and steer DOST: context, stats, pin, sweep, ..." }
      config.command = { ...config.command, dost }
    },

    async "command.execute.before"({ command, sessionID, arguments: line }, { parts }) {
      if (command !== "dost" || parts.some((part) => part.metadata?.dost)) return
      const typed = { directory, timeout: 10 * timeout, session: sessionID, line }
      const { output, prompt } = await runCommand(dostCommand, typed)
      user.print(output)
      session(sessionID).interjected = session(sessionID).busy
      // An ignored part is shown to the user and never sent to the model.
      const shown = { type: "text", text: `/dost ${line}\n\n${output}`, ignored: true }
      const asked = prompt ? [{ type: "text", text: prompt }] : []
      parts.splice(0, parts.length, { ...shown, metadata: { dost: true } }, ...asked)
    },

    async "experimental.session.compacting"({ sessionID }) {
      session(sessionID).digest = await child.ask("digest", { session: sessionID }).catch(() => "")
    },

    "experimental.chat.messages.transform"(_, { messages }) {
      if (!messages.length) return
      const { info } = messages[0]
      const current = session(info.sessionID)
      current.read(messages)
      // Compaction flattens these copies into one message, whose middle is cut if it is past the window.
      // With the digest in front, the summariser still learns what was said and done there.
      const parts = [{ type: "text", text: current.digest }]
      if (current.digest) messages.unshift({ info: { ...info, role: "user" }, parts })
    },

    "chat.headers"({ sessionID, agent, model }, { headers }) {
      if (agent === "title" || TAG in headers) return // a side request, or a second copy of this plugin
      const kind = agent === "compaction" ? "compaction" : "turn"
      headers[TAG] = wire.tag({ session: sessionID, kind, window: model.limit.input || model.limit.context })
      Object.assign(session(sessionID), { tagged: true, digest: "" })
    },

    event({ event: { type, properties } }) {
      if (["session.created", "session.updated"].includes(type) && properties.info.parentID) {
        session(properties.info.id).subagent = true
      }
      if (type === "session.status") session(properties.sessionID).statusChanged(properties.status.type)
      if (type === "message.part.updated" && properties.part.type === "step-finish") {
        session(properties.part.sessionID).stepFinished(properties.part.tokens)
      }
    },

    dispose() {
      wire.stop()
      child.close()
    },
  }
}

function messenger(client) {
  const told = new Set()
  const toast = (message, variant = "info", duration = 4000) =>
    client.tui.showToast({ body: { title: "DOST", message, variant, duration } }).catch(() => {})
  // `opencode run` shows no toasts; anywhere else, printing would garble the screen.
  const print = (message) => process.argv.includes("run") && console.error(message)
  function tell(message, topic = message) {
    if (told.has(topic)) return
    told.add(topic)
    toast(message, "warning", 15000)
    print(message)
    client.app.log({ body: { service: "dost", level: "warn", message } }).catch(() => {})
  }
  return { toast, print, tell }
}

export default { id: "dost", server }
