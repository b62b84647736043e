// One session's charts, and the choice of a request in it.

const slider = byId("request");
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat("en", { style: "currency", currency: "USD", trailingZeroDisplay: "stripIfInteger" });
let charts = [];

const requestsWhere = (test) => shown.run.requests.flatMap((request, index) => (test(request) ? [index] : []));
const rewrites = () => requestsWhere((request) => request.rewrite);
const misses = () => requestsWhere((request) => request.missed.length);

/** Where each button leads from a request; undefined where it leads nowhere. */
const MOVES = {
  previous: (from) => (from > 0 ? from - 1 : undefined),
  next: (from) => (from + 1 < shown.run.requests.length ? from + 1 : undefined),
  "previous-rewrite": (from) => rewrites().findLast((index) => index < from),
  "next-rewrite": (from) => rewrites().find((index) => index > from),
  "next-miss": (from) => misses().find((index) => index > from) ?? misses()[0],
  last: () => shown.run.requests.length - 1,
};

function drawRun() {
  const { run, session } = shown;
  const [without, withDost] = run.bases;
  const others = session.runs.filter((other) => other !== run);
  const legend = (rawName) => [
    element("span", "raw", `${rawName} (${without})`),
    element("span", "dost", `With ${others.length ? run.preset : "DOST"} (${withDost})`),
    ...others.map((other, at) => element("span", `other-${at}`, `With ${other.preset}`)),
  ];
  const lines = (valuesOf) => ({
    raw: valuesOf(run, 0),
    dost: valuesOf(run, 1),
    others: others.map((other, at) => ({ name: other.preset, kind: `other-${at}`, values: valuesOf(other, 1) })),
    onPick: pickAndShow,
  });
  for (const each of charts) each.end();

  const pastWindow = run.requests.some((request) => request.pastWindow);
  const sizes = lines(({ requests }, side) => requests.map((request) => request.tokens[side]));
  const windows = run.requests.map((request) => request.window);
  const rawName = pastWindow ? "Whole history" : "Without DOST";
  charts = [chart(byId("context"), { ...sizes, rawName, format: compact, unit: " tokens", rewrites: rewrites(), windows })];
  byId("context").ariaLabel = `Tokens in each request. The history reaches ${largest(sizes.raw)} tokens, and what DOST sends reaches ${largest(sizes.dost)}.`;
  byId("context-legend").replaceChildren(...legend(rawName), element("span", "rewrite", "Rewrite"));

  // The cost's curves end with the last request that has a price, and that could have been sent without DOST.
  const priced = run.requests.findLastIndex((request) => request.dollars[1]) + 1;
  byId("cost-card").hidden = !priced;
  if (priced) {
    const costs = lines(({ requests }, side) => {
      let sum = 0;
      return requests.slice(0, priced).map((request) => (sum += request.dollars[side]));
    });
    const format = (amount) => (amount >= 0.1 && amount < 100 ? cents : money).format(amount);
    charts.push(chart(byId("cost"), { ...costs, rawName: "Without DOST", format }));
    byId("cost").ariaLabel = `The input cost so far. It ends at ${format(costs.raw.at(-1))} without DOST and ${format(costs.dost.at(-1))} with it.`;
    byId("cost-legend").replaceChildren(...legend("Without DOST"));
    byId("cost-title").textContent = `Input cost so far${pastWindow ? ", while the history fitted" : ""}`;
  }

  byId("shares-card").hidden = !run.shares.length;
  drawShares(run.shares);
  byId("next-miss").hidden = !misses().length;
  byId("last").hidden = !run.preset || !overview.content;
  byId("search").hidden = !overview.content;
  slider.max = run.requests.length;
}

function drawShares(shares) {
  const most = largest(shares.flatMap(([, ...sides]) => sides));
  const bar = (side, tokens) => Object.assign(element("div", side), { style: `width: ${(100 * tokens) / most}%` });
  const rows = shares.map(([name, raw, sent]) =>
    element("tr", "", header("row", name), element("td", "bars", bar("raw", raw), bar("dost", sent)),
      element("td", "soft", compact(raw)), element("td", "", compact(sent))),
  );
  const top = element("tr", "", element("td", ""), element("td", ""), header("col", "Without"), header("col", "With"));
  byId("shares").replaceChildren(element("thead", "", top), element("tbody", "", ...rows));
}

const header = (scope, ...children) => Object.assign(element("th", "", ...children), { scope });

function pick(index, target) {
  shown.index = index;
  shown.step = target;
  slider.value = index + 1;
  byId("picked").textContent = `Request ${exact(index + 1)} of ${exact(shown.run.requests.length)}`;
  byId("link").href = href({ r: index + 1 });
  byId("about").replaceChildren(...explain(index));
  byId("rows").replaceChildren(...compare(index, target, byId("search").value));
  for (const [id, move] of Object.entries(MOVES)) byId(id).ariaDisabled = String(move(index) === undefined);
  for (const each of charts) each.move(index);
  drawSwitch();
}

/** The address follows what is picked, without filling the browser's history. */
const remember = debounced(() => {
  history.replaceState(null, "", href({ r: shown.index + 1, q: byId("search").value.trim() }));
  search(byId("search").value);
});

function pickByHand(index) {
  pick(index);
  remember();
}

function pickAndShow(index) {
  pickByHand(index);
  slider.focus({ preventScroll: true });
  byId("inspector").scrollIntoView({ block: "nearest" });
}

for (const [id, move] of Object.entries(MOVES)) {
  byId(id).addEventListener("click", () => pickByHand(move(shown.index) ?? shown.index));
}
byId("last").addEventListener("click", () => byId("rows").lastChild.scrollIntoView({ block: "nearest" }));
slider.addEventListener("input", () => pickByHand(slider.valueAsNumber - 1));
byId("search").addEventListener("input", () => {
  drawSwitch();
  remember();
});
