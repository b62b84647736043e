// Search in one session, and across all of them.

const MOST_HITS = 100;
const AROUND = 50;

/** Every text of a run, with the step or the request that it belongs to. */
function* placesOfText(run) {
  for (const [number, step] of Object.entries(run.steps)) {
    for (const part of step.versions.flat()) yield { index: part.text, step: Number(number), name: partName(part) };
  }
  for (const [place, request] of run.requests.entries()) {
    for (const edit of request.added) yield { index: edit.text, place, name: `Written by ${edit.strategy}` };
    if (!request.answer) yield { index: request.reply, place, name: "Final answer" };
  }
}

function search(query) {
  const wanted = query.trim() && pattern(query);
  const hits = wanted ? [...placesOfText(shown.run)].filter(({ index }) => wanted.test(text(index))) : [];
  const held = new Set(historyOf(shown.run.requests[shown.place]).map((step) => step.number));
  const items = hits.slice(0, MOST_HITS).map(({ index, step, place, name }) => {
    const found = wanted.exec(text(index));
    const near = text(index).slice(Math.max(0, found.index - AROUND), found.index + found[0].length + AROUND);
    // A step is shown as the picked request has it, which tells whether the model could still see it.
    const r = 1 + (place ?? (held.has(step) ? shown.place : arrivalOf(step)));
    const label = element("span", "handle", step ? `m${step}` : `request ${r}`);
    return element("li", "", link({ r, m: step, q: query }, "", label, name, element("code", "soft", ...marked(near, query))));
  });
  const listed = hits.length > MOST_HITS ? `; the first ${MOST_HITS} are listed` : "";
  byId("found").textContent = wanted ? `Found in ${counted(hits.length, "place")}${listed}.` : "";
  byId("hits").replaceChildren(...items);
}

/** Titles match at once; each conversation follows as it is unpacked. A newer search ends this one. */
async function filterSessions() {
  const query = byId("filter").value, wanted = pattern(query), rows = [...byId("sessions").querySelectorAll("tbody tr")];
  const report = (more) => {
    const count = `${rows.filter((each) => !each.hidden).length} of ${rows.length} sessions match${more}`;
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
