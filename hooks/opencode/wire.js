// Catches OpenCode's model requests in `fetch`, the only place where every tool schema is visible.
// A provider's own `options.fetch` would displace the one that an auth plugin installs.

export const TAG = "x-dost-request"

// One wrapper serves the process, which may load the plugin once for each of many projects.
const handlers = (globalThis[Symbol.for("dost.handlers")] ??= wrapFetch())

/**
 * Returns `tag(fields)`, which makes a value for the TAG header, and `stop()`. Each request so tagged
 * goes to `handle({ ...fields, api, url, raw, send })`; `api` is undefined where DOST cannot rewrite it.
 */
export function intercept(handle) {
  const owner = crypto.randomUUID()
  handlers.set(owner, handle)
  return { tag: (fields) => String(new URLSearchParams({ ...fields, owner })), stop: () => handlers.delete(owner) }
}

function wrapFetch() {
  const handlers = new Map()
  const original = globalThis.fetch
  const wrapper = (url, init) => {
    const headers = new Headers(init?.headers)
    if (!headers.has(TAG)) return original(url, init)
    const fields = Object.fromEntries(new URLSearchParams(headers.get(TAG)))
    // An AWS signature covers the body and the headers, the tag included.
    const signed = headers.get("authorization")?.startsWith("AWS4-")
    if (!signed) for (const name of [TAG, "content-length"]) headers.delete(name)
    const send = (body) => original(url, { ...init, headers, body })
    const target = new URL(url.url ?? url)
    const api = signed || headers.has("content-encoding") ? undefined : apiOf(target.pathname)
    return handlers.get(fields.owner)?.({ ...fields, api, url: target, raw: init.body, send }) ?? send(init.body)
  }
  globalThis.fetch = Object.assign(wrapper, original)
  return handlers
}

function apiOf(path) {
  if (path.endsWith("/chat/completions")) return "chat"
  if (path.endsWith("/responses")) return "responses"
  if (/\/messages$|\/anthropic\/models\/.*:streamRawPredict$/.test(path)) return "messages"
}

const usage = { input_tokens: 0, output_tokens: 0 }
const EMPTY_REPLIES = {
  chat: [{ choices: [{ index: 0, delta: {}, finish_reason: "stop" }] }],
  messages: [
    { type: "message_start", message: { id: "dost", role: "assistant", usage } },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage },
    { type: "message_stop" },
  ],
  responses: [{ type: "response.completed", response: { usage } }],
}

/** A stream in which the model says nothing. OpenCode leaves such a reply out of later requests. */
export function emptyReply(api) {
  if (!api) return Response.json({ error: { message: "/dost needs no reply from the model" } }, { status: 400 })
  const events = EMPTY_REPLIES[api].map((event) => `data: ${JSON.stringify(event)}\n\n`)
  return new Response(events.join(""), { headers: { "content-type": "text/event-stream" } })
}
