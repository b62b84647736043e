// One pi session: its child, its requests, and what the user is shown.

import { readFileSync } from "node:fs"
import { Child } from "../shared/child.js"
import { UNKNOWN_FORMAT, fallback, masked } from "../shared/fallback.js"

const APIS = {
  "anthropic-messages": "messages",
  "openai-completions": "chat",
  "openai-responses": "responses",
  "openai-codex-responses": "responses",
  "azure-openai-responses": "responses",
}
const itemsOf = (body) => body.messages ?? body.input

export class Session {
  warming = false // the coming request repeats the last one, to keep the provider's cache alive
  #ctx
  #child
  #told = new Set()
  #offered = false
  #outcomes = {}
  #secrets = []
  #last = null // the latest request's `history` and `view`
  #awaited = null // what the child was asked, while the reply to its view is to come
  #headers = {}

  constructor(ctx, { command, timeout, earlier }) {
    this.id = ctx.sessionManager.getSessionId()
    this.#ctx = ctx
    this.#child = new Child({ command, directory: ctx.cwd, timeout, tell: (...notice) => this.#tell(...notice) })
    this.#start(earlier)
  }

  #start(earlier) {
    const inherited = earlier ? this.ask("inherit_pins", { earlier }).catch(() => {}) : Promise.resolve()
    this.started = inherited.then(() => this.#child.ask("tools", {})).catch(() => null)
    this.started.then((tools) => tools && this.showStatus())
  }

  async close() {
    await this.started // pins may be on their way to this session
    this.#ctx = null // pi lets nobody use it from here on
    this.#child.close()
  }

  ask(method, params = {}) {
    return this.#child.ask(method, { session: this.id, ...params })
  }

  /** DOST's tools, the first time that they can be of use. */
  async newTools(model) {
    if (this.#offered || !APIS[model?.api]) return []
    if (!(await this.started)) this.#start()
    const tools = (await this.started) ?? []
    this.#offered = tools.length > 0
    return tools
  }

  tool(name, args) {
    return this.ask("call_tool", { name, arguments: args }).catch((error) => {
      throw new Error(`${name} is unavailable for now (${error.message}). Carry on without it.`)
    })
  }

  async request(history, model) {
    const api = APIS[model?.api]
    if (!api) {
      this.#child.send("unknown_format", { path: String(model?.api) }) // pi names the format, and not the path.
      return this.#tell(UNKNOWN_FORMAT)
    }
    this.warming &&= this.#last !== null && itemsOf(this.#last.history).length === itemsOf(history).length
    if (this.warming) {
      const limits = Object.entries(history).filter(([name]) => /^max_.*tokens$/.test(name))
      return { ...this.#last.view, ...Object.fromEntries(limits) }
    }
    const window = model.contextWindow || null
    const server = URL.canParse(model.baseUrl) ? new URL(model.baseUrl).origin : ""
    const params = { api, kind: "turn", window, server, body: history, failed: this.#outcomes }
    let view
    try {
      const answer = await this.ask("request", params)
      view = answer.view
      this.#secrets = answer.secrets
      this.#awaited = params
      this.#outcomes = {}
      if (answer.toast) this.#ctx.ui.notify(`DOST: ${answer.toast}`, "info")
    } catch (error) {
      this.#tell(`DOST could not prune a request (${error.message}). It still went out.`, "stopped")
      this.#awaited = null
      view = this.mask(fallback(api, history, this.#last))
    }
    this.#last = structuredClone({ history, view }) // pi and other extensions may go on to edit both
    this.showStatus()
    return view
  }

  /** Without the secrets known so far. It needs no child. */
  mask(value) {
    return masked(value, this.#secrets)
  }

  answered({ status, headers }) {
    if (this.warming && status === 200) this.#child.send("cache_refreshed", { session: this.id })
    else this.#headers = Object.fromEntries(Object.entries(headers).filter(([name]) => /ratelimit|codex/.test(name)))
  }

  async replied({ usage, errorMessage }) {
    const params = this.#awaited
    this.#awaited = null
    if (!params) return
    // An extension cannot send a request again. If it was too long, the next one is tighter.
    if (errorMessage) await this.ask("request", { ...params, refusal: errorMessage }).catch(() => {})
    const { input, output, cacheRead: read, cacheWrite: write } = usage
    const tokens = { input, output, reasoning: 0, cache: { read, write } } // pi's output includes reasoning
    this.#child.send("usage", { session: this.id, tokens, headers: this.#headers })
  }

  called(id, failed) {
    this.#outcomes[id] = failed
  }

  turnEnded() {
    this.#child.send("turn_end", { session: this.id })
  }

  async showStatus() {
    if (!this.#ctx?.hasUI) return
    const line = await this.ask("status").catch(() => "DOST: not running")
    this.#ctx?.ui.setStatus("dost", line)
  }

  show(text, level = "info") {
    if (this.#ctx?.hasUI) this.#ctx.ui.notify(text, level)
    else if (this.#ctx) console.error(text)
  }

  #tell(message, topic = message) {
    if (this.#told.has(topic)) return
    this.#told.add(topic)
    this.show(message, "warning")
  }
}

/** The id of the session that this one was forked from, as by `pi --fork`. */
export function parentOf(sessions) {
  try {
    const text = readFileSync(sessions.getHeader().parentSession, "utf8")
    return JSON.parse(text.slice(0, text.indexOf("\n"))).id
  } catch {
    return undefined // it has no parent, or the parent is deleted
  }
}
