// One OpenCode session: what the host knows that the wire does not show, and its requests.

import { UNKNOWN_FORMAT, fallback, masked } from "../shared/fallback.js"
import { emptyReply } from "./wire.js"

// OpenCode only routes DOST's tools. The engine fills in those that it offers; the other stubs are removed.
export const STUB = "Unavailable. Do not call this tool."
const isStub = (tool) => (tool.function ?? tool).description === STUB
const isCommandOutput = ({ parts }) => parts.length === 1 && parts[0].metadata?.dost === true

export class Session {
  busy = false
  subagent = false
  interjected = false // the latest /dost command came while the agent was working
  tagged = false // a request was tagged and has not reached `fetch`
  digest = "" // of the folded steps, while OpenCode prepares its own compaction
  #needsNoModel = false
  #outcomes = {}
  #reported = new Set()
  #last = null
  #secrets = []
  #expectsUsage = false
  #inTurn = false

  constructor(id, child, user) {
    Object.assign(this, { id, child, user })
  }

  /** Reads the stored messages behind the coming request. No wire format carries a shell's exit code. */
  read(messages) {
    this.#outcomes = {}
    for (const { type, callID, state } of messages.flatMap((message) => message.parts)) {
      if (type !== "tool" || this.#reported.has(callID)) continue
      if (state.status === "error") this.#outcomes[callID] = true
      else if (state.metadata?.exit !== undefined) this.#outcomes[callID] = state.metadata.exit !== 0
    }
    // OpenCode asks the model after every slash command. That is only wanted if work is still going on.
    const finish = messages.findLast((message) => !isCommandOutput(message))?.info.finish
    const working = this.interjected && [undefined, "tool-calls", "unknown"].includes(finish)
    this.#needsNoModel = isCommandOutput(messages.at(-1)) && !working
  }

  async request({ api, kind, window, url, raw, send }) {
    this.tagged = false
    this.#expectsUsage = false
    if (kind === "turn" && this.#needsNoModel) return emptyReply(api)
    if (!api) {
      this.user.tell(UNKNOWN_FORMAT)
      this.child.send("unknown_format", { path: url.pathname })
      return send(raw)
    }
    const body = await new Response(raw).json()
    const { id: session, subagent } = this
    const params = { session, api, kind, window: Number(window) || null, body, subagent, server: url.origin }
    const history = withoutStubs(body)
    const forward = (view) => {
      if (kind === "turn") this.#last = { history, view }
      return send(JSON.stringify(view))
    }
    const view = await this.#view(params)
    if (!view) return forward(masked(fallback(api, history, kind === "turn" ? this.#last : null), this.#secrets))
    const response = await forward(view)
    if (response.status !== 400 && response.status !== 413) return response
    const tighter = await this.#view({ ...params, refusal: await response.clone().text() })
    return tighter ? forward(tighter) : response
  }

  async #view(params) {
    const failed = this.#outcomes
    try {
      const { view, toast, secrets } = await this.child.ask("request", { ...params, failed })
      this.#secrets = secrets ?? this.#secrets
      for (const callID in failed) this.#reported.add(callID)
      this.#outcomes = {}
      this.#expectsUsage = params.kind === "turn"
      this.#inTurn = true
      if (toast) this.user.toast(toast)
      return view && withoutStubs(view)
    } catch (error) {
      this.user.tell(`DOST could not prune a request (${error.message}). It still went out.`, "stopped")
    }
  }

  stepFinished(tokens) {
    if (this.tagged) {
      this.user.tell(
        "OpenCode's requests are bypassing DOST, so nothing is pruned. " +
          "Unset OPENCODE_EXPERIMENTAL_NATIVE_LLM, or look for a plugin or transport with its own client.",
      )
    }
    if (this.#expectsUsage) this.child.send("usage", { session: this.id, tokens })
    this.#expectsUsage = false
  }

  statusChanged(status) {
    this.busy = status !== "idle"
    if (this.busy || !this.#inTurn) return
    this.#inTurn = false
    this.child.send("turn_end", { session: this.id })
  }
}

function withoutStubs(body) {
  const tools = body.tools?.filter((tool) => !isStub(tool))
  return tools?.length ? { ...body, tools } : { ...body, tools: undefined, tool_choice: undefined }
}
