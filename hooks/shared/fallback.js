// What goes out when the Python side gives no view: the last view plus the new messages, or else the
// original. The original comes last because it may be past the window.

export const UNKNOWN_FORMAT =
  "DOST cannot rewrite this provider's requests, so they go out unpruned. To have them pruned, reach the " +
  "model through OpenAI's or Anthropic's format, which most providers and local servers also offer."

const STRUCTURE = /^(model|role|type|name|id|\w+_id|thinking|signature|encrypted_content)$/
const isSystem = (item) => item.role === "system" || item.role === "developer"
const isReply = (item) => item.role === "assistant" || /_call$|^reasoning$/.test(item.type ?? "")
const isThinking = (block) => block.type === "thinking" || block.type === "redacted_thinking"
const blocks = (item) => (Array.isArray(item.content) ? item.content : [])
const equal = (a, b) => JSON.stringify(a) === JSON.stringify(b)

/** `last` is `{ history, view }` of the session's previous request, if this process has sent one. */
export function fallback(api, history, last) {
  const key = api === "responses" ? "input" : "messages"
  const now = split(history, key)
  const added = last?.history[key] && addedSince(split(last.history, key).items, now.items)
  let { head, items } = now
  let signaturesHold = false
  if (added) {
    const sent = split(last.view, key)
    // The host's cache markers have moved on to the new messages, and only four are allowed.
    items = [...(added.length ? sent.items.map(unmarked) : sent.items), ...added]
    signaturesHold = equal(split(last.history, key).head, now.head)
    if (signaturesHold) head = sent.head
  }
  if (api === "messages" && !signaturesHold) items = items.flatMap(withoutThinking)
  const view = { ...head, [key]: [...head[key], ...items], thinking: history.thinking }
  if (api === "messages" && view.thinking?.type === "enabled" && !opensWithThinking(items)) delete view.thinking
  return view
}

/** Without the secrets that the strategies had withheld when the Python side last answered. */
export function masked(view, secrets) {
  const mask = (text) => secrets.reduce((rest, secret) => rest.replaceAll(secret, "[withheld]"), text)
  return JSON.parse(JSON.stringify(view), (key, value) =>
    typeof value === "string" && !STRUCTURE.test(key) ? mask(value) : value,
  )
}

/** A body as its conversation, and all the rest: system prompt, tools and parameters. */
function split(body, key) {
  const start = Math.max(0, body[key].findIndex((item) => !isSystem(item)))
  return { head: { ...body, [key]: body[key].slice(0, start) }, items: body[key].slice(start) }
}

/** The items that follow `before`, or null if this is another conversation, as after an undo. */
function addedSince(before, now) {
  if (now.length <= before.length) return equal(before, now) ? [] : null
  // Hosts edit reminders and old results in place, so only the model's replies are compared.
  const same = (item, index) => !isReply(item) || equal(unmarked(item), unmarked(now[index]))
  return isReply(now[before.length]) && before.every(same) ? now.slice(before.length) : null
}

function unmarked({ cache_control, ...item }) {
  return Array.isArray(item.content) ? { ...item, content: item.content.map(unmarked) } : item
}

function withoutThinking(item) {
  if (!blocks(item).some(isThinking)) return [item]
  const content = item.content.filter((block) => !isThinking(block))
  return content.length ? [{ ...item, content }] : []
}

/** With a thinking budget, the provider wants a turn in progress to open with a thinking block. */
function opensWithThinking(items) {
  const asked = items.findLastIndex((item) => !isReply(item) && blocks(item)[0]?.type !== "tool_result")
  return asked === items.length - 1 || blocks(items[asked + 1]).some(isThinking)
}
