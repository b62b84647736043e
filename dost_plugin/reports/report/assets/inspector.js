// One request's history beside its view.

const PARTS = {
  user: "User", reply: "Reply", call: "Call to", result: "Result of", media: "Attachment", document: "Attachment",
  system: "System message", reminder: "Host's reminder", opaque: "Passed through",
};
const SHOWN_AT_EACH_END = 2;
const LONG_LIST = 30;

const partName = (part) => `${PARTS[part.kind]} ${["call", "result"].includes(part.kind) ? part.tool : ""}`.trim();
const cell = (...children) => element("div", "", ...children);
const row = (left, right) => element("div", "row", left, right);
const total = (list) => list.reduce((sum, item) => sum + item.tokens, 0);
const hides = (edit, index) => edit.first <= index && index <= edit.last && !edit.keep.includes(index);

function historyOf(request) {
  const { steps } = shown.run, history = [];
  for (let number = request.tip; steps[number]; number = steps[number].parent) {
    history.push({ number, ...steps[number] });
  }
  return history.reverse().map((step, index) => ({ index, ...step }));
}

/** The places of the requests that led to this one, and its own. */
function chainTo(place) {
  const chain = [];
  for (let at = place; at !== null; at = shown.run.requests[at].before) chain.push(at);
  return chain.reverse();
}

/** The edits in force, each with the place of the request at which it landed. */
function editsAt(place) {
  const edits = new Map();
  for (const landed of chainTo(place)) {
    const { added, removed } = shown.run.requests[landed];
    for (const slot of [...removed, ...added.map((edit) => edit.slot)]) edits.delete(slot);
    for (const edit of added) edits.set(edit.slot, { ...edit, landed });
  }
  return [...edits.values()];
}

/** The place of the first request that held a step. */
function arrivalOf(number) {
  const { steps, requests } = shown.run;
  return requests.findIndex(({ tip }) => {
    while (tip > number) tip = steps[tip].parent;
    return tip === number;
  });
}

/** The rows for the request at `place`. The step numbered `target` is opened, with `query` marked in it. */
function compare(place, target, query) {
  const request = shown.run.requests[place], history = historyOf(request), edits = editsAt(place);
  const byStep = Map.groupBy(edits, (edit) => edit.step);
  const earlier = shown.run.requests[request.before]?.tip ?? 0;
  const isTarget = (step) => step.number === target;

  /** By the provider's count where it gave one, so that the rows add up to what was billed. */
  const sized = (tokens) => compact(Math.round(tokens * request.scale));
  const size = (tokens) => element("span", "size", sized(tokens));
  const pre = (index) => (text(index) ? [element("pre", "", ...marked(text(index), query))] : []);
  const unchanged = (tokens) => element("div", "soft same", size(tokens), "Unchanged");

  function original(step) {
    const words = step.said && element("span", step.did ? "said below" : "said", `User${text(step.words) && ": "}${text(step.words)}`);
    const summary = [size(step.tokens), element("span", "handle", `m${step.number}`), step.did, words];
    const parts = () => [
      link({ r: place + 1, m: step.number }, "link", "Link to this step"),
      ...step.versions.flatMap((version, changed) => [
        ...(changed ? [element("p", "said", "The host later changed this step to:")] : []),
        ...version.flatMap((part) => [element("p", "label", size(part.tokens), partName(part)), ...pre(part.text)]),
      ]),
    ];
    return disclosure(`original ${isTarget(step) ? "target" : ""}`, summary, parts, isTarget(step));
  }

  function editCard(edit, action, open = false) {
    const isNew = edit.landed === place;
    const when = isNew ? element("span", "new", "new") : edit.landed >= 0 && link({ r: edit.landed + 1 }, "link", `since request ${edit.landed + 1}`);
    const why = cell(edit.tokens && size(edit.tokens), element("span", "strategy", edit.strategy), isNew && when, text(edit.reason), !isNew && when);
    return element("div", "edit", why, text(edit.text) ? disclosure("", [action], () => pre(edit.text), open || isNew) : action);
  }

  function headRows() {
    const folds = edits.filter((edit) => edit.systemTokens);
    const added = folds.map((fold) => editCard({ ...fold, text: fold.system, tokens: fold.systemTokens }, "Added to the system prompt"));
    const system = request.system - request.filler - folds.reduce((sum, fold) => sum + fold.systemTokens, 0);
    const offer = edits.find((edit) => edit.offer);
    const own = request.own ? `DOST adds ${request.own}, and a handle to each step` : "Unchanged";
    const plain = (tokens, name) => tokens > 0 && row(cell(size(tokens), name), unchanged(tokens));
    const tools = text(request.tools)
      ? disclosure("", [size(request.schemas[0]), "Tool schemas"], () => pre(request.tools))
      : cell(size(request.schemas[0]), request.filler && !request.schemas[0] ? "Tool schemas (in the filler)" : "Tool schemas");
    return [
      plain(request.filler, "Filler: it stands in for the prompt and schemas that the transcript lacks"),
      added.length ? row(cell(size(system), "System prompt"), cell(...added)) : system * request.scale > 10 && plain(system, "System prompt"),
      row(tools, cell(element("div", "soft", size(request.schemas[1]), own), offer && editCard(offer, "Only these tools are offered"))),
      plain(request.reserved, "Files and rules that the host adds"),
    ].filter(Boolean);
  }

  function stepRow(step) {
    const instead = (part) => `In place of: ${partName(part)}, ${sized(part.tokens)} tokens`;
    const landed = step.number > earlier ? place : undefined;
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
    const hidden = history.filter((step) => hides(fold, step.index)), rest = hidden.slice(LONG_LIST);
    const heading = element("div", "soft", size(total(hidden)), `${counted(hidden.length, "step")} folded`);
    const more = rest.length && disclosure("run", [counted(rest.length, "more step")], () => rest.map(original), rest.some(isTarget));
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

  const column = (tokens, name) => cell(element("span", "size", compact(tokens)), name);
  const got = shown.run.preset ? "What the model would have got" : "What the model got";
  const rows = [element("div", "row columns", column(request.tokens[0], "History"), column(request.tokens[1], got)), ...headRows()];
  const folds = edits.filter((edit) => edit.first), quiet = [];
  const add = (...more) => rows.push(...quietRows(quiet.splice(0)), ...more);
  for (const step of history) {
    const fold = folds.find(({ first, last }) => first <= step.index && step.index <= last);
    if (fold?.first === step.index) add(foldRow(fold));
    if (fold && hides(fold, step.index)) continue;
    if (byStep.get(step.index)?.some((edit) => edit.landed === place)) add(stepRow(step));
    else quiet.push(step);
  }
  add(answer(request, query));
  return rows;
}
