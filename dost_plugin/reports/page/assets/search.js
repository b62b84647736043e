// Search in one session, and across all of them.
//
// A session's search answers as `dost why` does. Python has already worked out at which request each passage of
// text entered or left the view, and why, and has written the sentences. `matchingPassages`, `trace` and
// `isOnlyNamed` repeat the functions of the same names in why.py, and a browser test checks that the two agree.

const MAX_HITS = 100;
const EXCERPT_MARGIN = 50;

/** The ids of the passages that hold a text. Whole words come first. */
function matchingPassages(query) {
  const { passages } = shown.run;
  const holding = (wanted, ids) => ids.filter((id) => wanted.test(`${passages[id].tool ?? ""}\n${text(passages[id].text)}`));
  const partial = holding(pattern(query), [...passages.keys()]);
  const whole = holding(pattern(query, true), partial);
  return new Set(whole.length ? whole : partial);
}

/** Follows the passages that hold a text through a conversation, up to the request with this index. */
function trace(matches, index) {
  const { passages, requests } = shown.run;
  const results = new Set([...passages.keys()].filter((id) => matches.has(passages[id].call)));
  const relevant = new Set([...passages.keys()].filter((id) => matches.has(id) || results.has(id)));
  // The forms of one part share a place, which holds the form that the model had last.
  const partOf = (id) => passages[id].formOf ?? id;
  const places = new Map([...relevant].map((id) => [partOf(id), { id }]));
  const events = [];
  let visible = new Set();
  for (const at of chainTo(index)) {
    const request = requests[at];
    const gone = new Set(request.left.map(([id]) => id));
    for (const [id, cause, restorable] of [...request.left, ...request.entered.filter((id) => !gone.has(id)).map((id) => [id])]) {
      if (relevant.has(id)) places.set(partOf(id), { id, since: at, cause, restorable });
    }

    const entered = request.entered.filter((id) => matches.has(id));
    const left = request.left.filter(([id]) => matches.has(id));
    const before = visible;
    visible = new Set([...before, ...entered]);
    for (const [id] of left) visible.delete(id);
    const record = (kind, [id, cause]) => events.push({ kind, at, id, cause });
    if (visible.size && !before.size) {
      const seen = events.some((event) => event.kind === "arrived");
      record(seen ? "returned" : "arrived", [entered.find((id) => visible.has(id))]);
    } else if (before.size && !visible.size) {
      record("left", left.findLast(([id]) => before.has(id)));
    } else if (left.length && !visible.size) {
      record("skipped", left.at(-1));
    }
  }
  let verdict = matches.size ? "elsewhere" : "absent";
  if (events.length) verdict = visible.size ? "visible" : "hidden";
  const ordered = [...places.keys()].sort((a, b) => a - b).map((key) => places.get(key));
  return { verdict, events, places: ordered, wanted: mostWanted(ordered, results) };
}

/** Someone who asks about a file or a command wants its latest result, not the latest mention of it. */
function mostWanted(places, results) {
  const { passages } = shown.run;
  let originals = places.filter(({ id }) => passages[id].step && !passages[id].byDost);
  if (originals.some(({ since }) => since !== undefined)) originals = originals.filter(({ since }) => since !== undefined);
  const answer = originals.findLast(({ id }) => results.has(id));
  if (answer) originals = [answer];
  return originals.some(isInView) ? undefined : originals.at(-1);
}

/** Whether a text that is in view names a file or a command of which no result is in view. */
function isOnlyNamed({ verdict, places }, query) {
  const { passages } = shown.run;
  const name = query.toLowerCase().split(/\s+/).join(" ");
  const isResult = ({ id }) => passages[id].call !== undefined && text(passages[id].place).toLowerCase().includes(name);
  const results = places.filter((place) => place.since !== undefined && isResult(place));
  if (verdict !== "visible" || !results.length || results.some(isInView)) return false;
  // A digest can quote a result, as it does the source of the task.
  const { id } = results.at(-1);
  const numbered = text(passages[passages[id].formOf ?? id].text).split("\n");
  const lines = numbered.map((line) => line.replace(/^\s*[0-9]+[\t:|→]/, "").trim()).filter(Boolean);
  const inView = places.filter(isInView).map((place) => text(passages[place.id].text)).join("\n");
  return 2 * lines.filter((line) => inView.includes(line)).length < lines.length;
}

const isInView = (place) => place.since !== undefined && place.cause === undefined;
const sentence = (name, values) => overview.sentences[name].replace(/\{(\w+)\}/g, (_, key) => values[key]);

/** The index of the newest request that continues this one's conversation. */
function lastAfter(index) {
  const family = new Set([index]);
  shown.run.requests.forEach((request, at) => family.has(request.before) && family.add(at));
  return [...family].at(-1);
}

/** The verdict is for the picked request. The events and places run to the end of its conversation. */
function search(query) {
  const parts = query.trim() && overview.content ? describeSearch(query.trim()) : {};
  byId("found").replaceChildren(...(parts.verdict ?? []));
  byId("events").replaceChildren(...(parts.events ?? []));
  byId("hits-heading").replaceChildren(...(parts.heading ?? []));
  byId("hits").replaceChildren(...(parts.hits ?? []));
}

function describeSearch(query) {
  const { passages, requests, preset } = shown.run;
  const matches = matchingPassages(query);
  const whole = trace(matches, lastAfter(shown.index));
  const picked = trace(matches, shown.index);
  let verdict = isOnlyNamed(picked, query) ? "named" : picked.verdict;
  if (verdict === "elsewhere" && whole.events.length) verdict = "later";

  const events = whole.events.map(({ kind, at, id, cause }) => {
    const words = sentence(kind, { request: at + 1, place: text(passages[id].place), cause: text(cause) });
    return element("li", kind, link({ r: at + 1, m: passages[id].step, q: query }, "", ...prose(words)));
  });
  if (whole.wanted && !preset) {
    const { step, place } = passages[passages[whole.wanted.id].formOf ?? whole.wanted.id];
    const values = { command: "dost", handle: `m${step}`, place: text(place) };
    events.push(element("li", "advice", ...prose(sentence(whole.wanted.restorable ? "restore" : "recall", values))));
  }

  // Text that DOST wrote and has since replaced matters least, so it is listed last.
  const isStale = (place) => Boolean(passages[place.id].byDost) && !isInView(place);
  const hits = whole.places.toSorted((a, b) => isStale(a) - isStale(b)).slice(0, MAX_HITS).map((place) => placeHit(place, query));
  // No request holds a final answer, so it is not a passage.
  requests.forEach((request, at) => {
    if (request.answer || !pattern(query).test(text(request.reply))) return;
    hits.push(element("li", "", link({ r: at + 1, q: query }, "", `The final answer to request ${at + 1}`, excerpt(request.reply, query))));
    if (verdict === "absent") verdict = "later";
  });
  const unlisted = Math.max(0, whole.places.length - MAX_HITS);
  return {
    verdict: [sentence(verdict, { request: shown.index + 1 })],
    events,
    heading: hits.length ? [`Found in ${plural(hits.length + unlisted, "place")}${unlisted ? `, of which ${hits.length} are listed` : ""}.`] : [],
    hits,
  };
}

/** A hit opens the edit that removed it, or the edit that wrote it, or else its step. */
function placeHit(place, query) {
  const passage = shown.run.passages[place.id];
  const enteredAt = shown.run.requests.findIndex((request) => request.entered.includes(place.id));
  let state = "in another conversation";
  if (place.since !== undefined) state = isInView(place) ? "in view" : `out of view since request ${place.since + 1}`;
  const at = place.cause !== undefined && !passage.byDost ? place.since : enteredAt;
  const label = element("span", isInView(place) ? "state in" : "state", state);
  const address = { r: at + 1, m: passage.step, q: query };
  return element("li", "", link(address, "", label, ...prose(text(passage.place)), excerpt(passage.text, query)));
}

function excerpt(textIndex, query) {
  const found = pattern(query).exec(text(textIndex));
  if (!found) return undefined;
  const near = text(textIndex).slice(Math.max(0, found.index - EXCERPT_MARGIN), found.index + found[0].length + EXCERPT_MARGIN);
  return element("code", "soft excerpt", ...marked(near, query));
}

/** Titles match at once, and each conversation follows as it is unpacked. A newer search ends this one. */
async function filterSessions() {
  const query = byId("filter").value;
  const wanted = pattern(query);
  const rows = [...byId("sessions").querySelectorAll("tbody tr")];
  const report = (ending) => {
    const count = `${rows.filter((each) => !each.hidden).length} of ${rows.length} sessions match${ending}`;
    byId("matching").textContent = query.trim() && count;
  };
  for (const each of rows) {
    each.hidden = !wanted.test(each.firstChild.textContent);
    each.querySelector("a").href = href({ s: each.dataset.number, q: query.trim() });
  }
  for (const each of overview.content ? rows.filter(({ hidden }) => hidden) : []) {
    report(" so far…");
    const { texts } = await unpack(each.dataset.number);
    if (query !== byId("filter").value) return;
    each.hidden = !texts.some((one) => wanted.test(one));
  }
  report(".");
}
