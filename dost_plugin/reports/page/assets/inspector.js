// One request: its history beside its view, and what happened at it.

const PARTS = {
  user: "User", reply: "Reply", call: "Call to", result: "Result of", media: "Attachment", document: "Attachment",
  system: "System message", reminder: "Host's reminder", report: "Another agent's message", opaque: "Passed through",
};
const SHOWN_AT_EACH_END = 2;
const LONG_LIST = 30;

const partName = (part) => `${PARTS[part.kind]} ${["call", "result"].includes(part.kind) ? part.tool : ""}`.trim();
const cell = (...children) => element("div", "", ...children);
const row = (left, right) => element("div", "row", left, right);
const total = (list) => list.reduce((sum, item) => sum + item.tokens, 0);
const hides = (edit, index) => edit.first <= index && index <= edit.last && !edit.keep.includes(index);

function historyOf(request) {
  const { steps } = shown.run;
  const history = [];
  for (let number = request.tip; steps[number]; number = steps[number].parent) {
    history.push({ number, ...steps[number] });
  }
  return history.reverse().map((step, index) => ({ index, ...step }));
}

/** The indexes of the requests that led to this one, and its own. */
function chainTo(requestIndex) {
  const chain = [];
  for (let at = requestIndex; at !== null; at = shown.run.requests[at].before) chain.push(at);
  return chain.reverse();
}

/** The edits in force, each with the index of the request at which it landed. */
function editsAt(requestIndex) {
  const edits = new Map();
  for (const landed of chainTo(requestIndex)) {
    const { added, removed } = shown.run.requests[landed];
    for (const slot of [...removed, ...added.map((edit) => edit.slot)]) edits.delete(slot);
    for (const edit of added) edits.set(edit.slot, { ...edit, landed });
  }
  return [...edits.values()];
}

/** The rows for the request at `requestIndex`. The step numbered `target` is opened, with `query` marked in it. */
function compare(requestIndex, target, query) {
  const request = shown.run.requests[requestIndex];
  const history = historyOf(request);
  const edits = editsAt(requestIndex);
  const byStep = Map.groupBy(edits, (edit) => edit.step);
  const earlier = shown.run.requests[request.before]?.tip ?? 0;
  const isTarget = (step) => step.number === target;

  /** By the provider's count where it gave one, so that the rows add up to what was billed. */
  const sized = (tokens) => `${compact(Math.round(tokens * request.scale))} tokens`;
  const size = (tokens) => element("span", "size", sized(tokens));
  const pre = (index) => (text(index) ? [element("pre", "", ...marked(text(index), query))] : []);
  const unchanged = (tokens) => element("div", "soft same", size(tokens), "Unchanged");

  function original(step) {
    const words = step.said && element("span", step.did ? "said below" : "said", `User${text(step.words) && ": "}${text(step.words)}`);
    const summary = [size(step.tokens), element("span", "handle", `m${step.number}`), step.did, words];
    const parts = () => [
      link({ r: requestIndex + 1, m: step.number }, "link", "Link to this step"),
      ...step.versions.flatMap((version, changed) => [
        ...(changed ? [element("p", "said", "The host later changed this step to:")] : []),
        ...version.flatMap((part) => [element("p", "label", size(part.tokens), partName(part)), ...pre(part.text)]),
      ]),
    ];
    return disclosure(`original ${isTarget(step) ? "target" : ""}`, summary, parts, isTarget(step));
  }

  function editCard(edit, action, open = false) {
    const isNew = edit.landed === requestIndex;
    const when = isNew ? element("span", "new", "new") : edit.landed >= 0 && link({ r: edit.landed + 1 }, "link", `since request ${edit.landed + 1}`);
    const why = cell(edit.tokens && size(edit.tokens), element("span", "strategy", edit.strategy), isNew && when, text(edit.reason), !isNew && when);
    return element("div", "edit", why, text(edit.text) ? disclosure("", [action], () => pre(edit.text), open || isNew) : action);
  }

  function headRows() {
    const folds = edits.filter((edit) => edit.systemTokens);
    const added = folds.map((fold) => editCard({ ...fold, text: fold.system, tokens: fold.systemTokens }, "Added to the system prompt"));
    const recorded = request.system - request.filler - folds.reduce((sum, fold) => sum + fold.systemTokens, 0);
    const system = Math.max(0, recorded);
    const filler = Math.max(0, request.filler + Math.min(0, recorded));
    const offer = edits.find((edit) => edit.offer);
    const own = request.own ? `DOST adds ${request.own}, and a handle to each step` : "Unchanged";
    const plain = (tokens, name) => tokens > 0 && row(cell(size(tokens), name), unchanged(tokens));
    const tools = text(request.tools)
      ? disclosure("", [size(request.schemas[0]), "Tool schemas"], () => pre(request.tools))
      : cell(size(request.schemas[0]), filler && !request.schemas[0] ? "Tool schemas (counted above)" : "Tool schemas");
    return [
      plain(filler, "Prompt and tools that were not recorded"),
      added.length ? row(cell(size(system), "System prompt"), cell(...added)) : system * request.scale > 10 && plain(system, "System prompt"),
      row(tools, cell(element("div", "soft", size(request.schemas[1]), own), offer && editCard(offer, "Only these tools are offered"))),
      plain(request.reserved, "Files and rules that the host adds"),
      plain(request.unexplained, "Counted only by the provider"),
    ].filter(Boolean);
  }

  function stepRow(step) {
    const instead = (part) => `In place of: ${partName(part)}, ${sized(part.tokens)}`;
    const landed = step.number > earlier ? requestIndex : undefined;
    const revised = step.versions[0].filter((part) => part.revision);
    const cards = revised.map((part) => editCard({ ...part.revision, landed }, `${instead(part)}, as it arrived`, isTarget(step)));
    for (const edit of byStep.get(step.index) ?? []) {
      const part = step.versions.map((parts) => parts[edit.part]).find(Boolean);
      cards.push(editCard(edit, part ? instead(part) : "Added to this step", isTarget(step)));
    }
    if (step.thinking && step.index < request.thinkingFrom) {
      cards.push(element("div", "soft", size(step.arrived - step.thinking), "Signed thinking given up at a rewrite"));
    }
    return row(original(step), cards.length ? cell(...cards) : unchanged(step.tokens));
  }

  function foldRow(fold) {
    const hidden = history.filter((step) => hides(fold, step.index));
    const rest = hidden.slice(LONG_LIST);
    const heading = element("div", "soft", size(total(hidden)), `${plural(hidden.length, "step")} folded`);
    const more = rest.length && disclosure("run", [plural(rest.length, "more step")], () => rest.map(original), rest.some(isTarget));
    const list = element("div", "folded", ...hidden.slice(0, LONG_LIST).map(original), more);
    return row(cell(heading, list), editCard(fold, "In their place", true));
  }

  /** The middle of a long run of steps with no new edit is one line until it is opened. */
  function quietRows(run) {
    const middle = run.slice(SHOWN_AT_EACH_END, -SHOWN_AT_EACH_END);
    const edited = middle.filter((step) => byStep.has(step.index) || step.arrived < step.tokens).length;
    if (middle.length < (edited ? LONG_LIST : 2 * SHOWN_AT_EACH_END)) return run.map(stepRow);
    const label = `${middle.length} more steps, ${edited ? `${edited} of them edited earlier` : "with no edit"}`;
    const more = disclosure("run", [size(total(middle)), label], () => middle.map(stepRow), middle.some(isTarget));
    return [...run.slice(0, SHOWN_AT_EACH_END).map(stepRow), more, ...run.slice(-SHOWN_AT_EACH_END).map(stepRow)];
  }

  const column = (tokens, name) => cell(element("span", "size", `${compact(tokens)} tokens`), name);
  const got = shown.run.preset ? "What the model would have got" : "What the model got";
  const rows = [element("div", "row columns", column(request.tokens[0], "History"), column(request.tokens[1], got)), ...headRows()];
  const folds = edits.filter((edit) => edit.first);
  const quiet = [];
  const add = (...more) => rows.push(...quietRows(quiet.splice(0)), ...more);
  for (const step of history) {
    const fold = folds.find(({ first, last }) => first <= step.index && step.index <= last);
    if (fold?.first === step.index) add(foldRow(fold));
    if (fold && hides(fold, step.index)) continue;
    if (byStep.get(step.index)?.some((edit) => edit.landed === requestIndex)) add(stepRow(step));
    else quiet.push(step);
  }
  add(answer(request, query));
  return rows;
}

const formatTime = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" }).format;

/** What happened at a request, in words: its size, why DOST acted or waited, and what the reply missed. */
function explain(index) {
  const request = shown.run.requests[index];
  const line = (className, label, words) => element("p", "", element("span", className, label), ...prose(words));
  const facts = [request.time && formatTime(request.time * 1000), request.model, describeSize(request)];
  return [
    element("p", "soft", facts.filter(Boolean).join(" · ")),
    request.rewrite && line("new", "Rewrite", `DOST changed earlier messages here. ${request.rewrite}`),
    request.wait && line("strategy", "Waiting", request.wait),
    request.missed.length && line("new missed", "Out of view", "The recorded reply used something that DOST had removed:"),
    request.missed.length && element("ul", "", ...request.missed.map(describeMiss)),
  ].filter(Boolean);
}

function describeSize({ tokens: [history, sent], reported, pastWindow, mismatched }) {
  const counted = reported && `The provider counted ${exact(reported[0])} tokens, ${exact(reported[1])} of them from its cache.`;
  const estimated = `With DOST, this request has an estimated ${exact(sent)} tokens.`;
  if (mismatched) return `${counted} That does not fit the text that DOST saw, so no saving is given.`;
  if (pastWindow) {
    const size = counted && !shown.run.preset ? counted : estimated;
    return `${size} The whole history, of about ${exact(history)} tokens, could not have been sent.`;
  }
  if (counted && shown.run.preset) return `${counted} ${estimated}`;
  return `${counted || estimated} Without DOST, it would have an estimated ${exact(history)} tokens.`;
}

/** Links something that a reply missed to the request at which it left the view. */
function describeMiss({ text: textIndex, request, step, strategy }) {
  const phrase = text(textIndex);
  const what = phrase ? element("code", "", phrase.length > 100 ? `${phrase.slice(0, 99)}…` : phrase) : "Something";
  if (!request) return element("li", "", what);
  const where = `removed${step ? ` from m${step}` : ""} by ${strategy || "the host"} at request ${request}`;
  return element("li", "", what, " was ", link({ r: request, m: step, q: phrase }, "", where));
}

function answer(request, query) {
  const step = shown.run.steps[request.answer];
  const said = text(request.reply);
  const called = step?.versions[0].some((part) => part.kind === "call");
  const missing = shown.run.preset ? "The transcript holds no text for it." : "DOST sees a reply only when a later request holds it.";
  return element(
    "div", "answer",
    element("p", "said", step ? "The reply" : "The final answer"),
    said && element("pre", "", ...marked(said, query)),
    called && element("p", "soft", `Called ${step.did}`),
    !said && !called && element("p", "soft", overview.content ? missing : "This page holds no content."),
  );
}
