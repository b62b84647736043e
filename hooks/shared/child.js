// The Python side, spoken to in JSON lines. `dost_plugin/transport/stdio.py` is the other end.

import { execFile, spawn } from "node:child_process"
import { createInterface } from "node:readline"

class Hung extends Error {}

/**
 * Runs a line that the user typed after /dost, and returns `{ output, prompt }`. `dost` is the argument list
 * of the `dost` command. It gets a process of its own, so that a slow command holds up no request.
 */
export function runCommand([program, ...args], { directory, timeout, session, line }) {
  return new Promise((resolve) => {
    const options = { cwd: directory, timeout: timeout * 1000, maxBuffer: Infinity, windowsHide: true }
    const running = execFile(program, [...args, "slash"], options, (error, stdout, stderr) => {
      try {
        resolve(JSON.parse(stdout.trim().split("\n").at(-1)))
      } catch {
        const cause = stderr?.trim().split("\n").at(-1) || error?.message
        resolve({ output: `DOST is unavailable (${cause}). Install it again, and run \`dost install\`.` })
      }
    })
    running.stdin?.on("error", () => {}).end(JSON.stringify({ session, line }))
  })
}

export class Child {
  #running = null
  #nextId = 0
  #failures = 0
  #restUntil = 0

  /** `command` is an argument list and `timeout` is in seconds. `tell` gets the child's notices. */
  constructor({ command, directory, timeout, tell }) {
    Object.assign(this, { command, directory, timeout, tell })
  }

  start() {
    if (this.#running) return this.#running
    const [program, ...args] = this.command
    const process = spawn(program, args, { cwd: this.directory, windowsHide: true })
    const running = { process, waiting: new Map() }
    let errors = ""
    process.stderr.on("data", (data) => (errors = (errors + data).slice(-2000)))
    process.stdin.on("error", () => {}) // "close" follows, and says why
    process.on("error", (error) => this.#lose(running, error))
    process.on("close", (code, signal) => {
      const lastWords = errors.trim().split("\n").at(-1)
      this.#lose(running, new Error(signal ? `ended by ${signal}` : lastWords || `exit code ${code}`))
    })
    createInterface({ input: process.stdout }).on("line", (line) => this.#receive(running, line))
    return (this.#running = running)
  }

  /** The child finishes what it was sent, then exits. */
  close() {
    this.#running?.process.stdin.end()
    this.#running = null
  }

  /** Sends a message that needs no answer. The engine copes without it, so no child is started for it. */
  send(method, params) {
    this.#running?.process.stdin.write(JSON.stringify({ method, params }) + "\n")
  }

  async ask(method, params) {
    if (Date.now() < this.#restUntil) throw new Error("it keeps failing")
    const started = Date.now()
    try {
      const reply = await this.#attempt(method, params).catch((error) => {
        if (error instanceof Hung) throw error // the request has waited long enough
        return this.#attempt(method, params)
      })
      this.#failures = 0
      if (reply.error) throw new Error(reply.error)
      return reply.result
    } catch (error) {
      // A child that keeps failing may waste a tenth of the user's time, and no more.
      if (error instanceof Hung && ++this.#failures > 1) this.#restUntil = Date.now() + 10 * (Date.now() - started)
      throw error
    }
  }

  #attempt(method, params) {
    const running = this.start()
    const id = this.#nextId++
    let timer
    return new Promise((resolve, reject) => {
      const giveUp = () => this.#lose(running, new Hung(`no answer in ${this.timeout} s`))
      timer = setTimeout(giveUp, this.timeout * 1000)
      running.waiting.set(id, { resolve, reject })
      running.process.stdin.write(JSON.stringify({ id, method, params }) + "\n")
    }).finally(() => {
      clearTimeout(timer)
      running.waiting.delete(id)
    })
  }

  #receive(running, line) {
    let message
    try {
      message = JSON.parse(line)
    } catch {
      return // printed by a launcher script, before DOST took the stream over
    }
    if (message?.notice) this.tell(message.notice)
    else running.waiting.get(message?.id)?.resolve(message)
  }

  #lose(running, error) {
    running.process.kill("SIGKILL")
    for (const { reject } of running.waiting.values()) reject(error)
    if (this.#running !== running) return
    this.#running = null
    this.tell(
      `DOST's Python side stopped (${error.message}) and will be started again. ` +
        "Requests still go out. If they are no longer pruned, run `dost doctor`.",
      "stopped",
    )
  }
}
