// One session's charts, and the choice of a request in it.

const slider = byId("request");
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat("en", { style: "currency", currency: "USD", trailingZeroDisplay: "stripIfInteger" });
let charts = [];

const placesWhere = (test) => shown.run.requests.flatMap((request, place) => (test(request) ? [place] : []));
const rewrites = () => placesWhere((request) => request.rewrite);
const misses = () => placesWhere((request) => request.missed.length);

/** Where each button leads from a request; undefined where it leads nowhere. */
const MOVES = {
  previous: (from) => (from > 0 ? from - 1 : undefined),
  next: (from) => (from + 1 < shown.run.requests.length ? from + 1 : undefined),
  "previous-rewrite": (from) => rewrites().findLast((place) => place < from),
  "next-rewrite": (from) => rewrites().find((place) => place > from),
  "next-miss": (from) => misses().find((place) => place > from) ?? misses()[0],
  last: () => shown.run.requests.length - 1,
};

function drawRun() {
  const { run, session } = shown, [without, withDost] = run.bases;
  const others = session.runs.filter((other) => other !== run);
  const legend = () => [
    element("span", "raw", `Without DOST (${without})`),
    element("span", "dost", `With ${others.length ? run.preset : "DOST"} (${withDost})`),
    ...others.map((other, at) => element("span", `other-${at}`, `With ${other.preset}`)),
  ];
  const lines = (of) => ({
    raw: of(run, 0),
    dost: of(run, 1),
    others: others.map((other, at) => ({ name: other.preset, kind: `other-${at}`, values: of(other, 1) })),
    onPick: pickAndShow,
  });
  const context = lines(({ requests }, side) => requests.map((request) => request.tokens[side]));
  const bill = lines(({ requests }, side) => {
    let sum = 0;
    return requests.map((request) => (sum += (run.priced ? request.dollars : request.bill)[side]));
  });
  const price = run.priced ? (amount) => (amount >= 0.1 && amount < 100 ? cents : money).format(amount) : compact;

  for (const each of charts) each.end();
  charts = [
    chart(byId("context"), { ...context, format: compact, rewrites: rewrites(), windows: run.requests.map((r) => r.window) }),
    chart(byId("bill"), { ...bill, format: price }),
  ];
  byId("context").ariaLabel = `Tokens in each request. They reach ${largest(context.raw)} without DOST and ${largest(context.dost)} with it.`;
  byId("bill").ariaLabel = `The bill so far. It ends at ${price(bill.raw.at(-1))} without DOST and ${price(bill.dost.at(-1))} with it.`;
  byId("context-legend").replaceChildren(...legend(), element("span", "rewrite", "Rewrite"));
  byId("bill-legend").replaceChildren(...legend());
  byId("bill-title").textContent = `Input bill so far${run.priced ? "" : ", in fresh tokens"}`;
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

function pick(place, target) {
  shown.place = place;
  slider.value = place + 1;
  byId("picked").textContent = `Request ${exact(place + 1)} of ${exact(shown.run.requests.length)}`;
  byId("link").href = href({ r: place + 1 });
  byId("about").replaceChildren(...explain(place));
  byId("rows").replaceChildren(...compare(place, target, byId("search").value));
  for (const [id, move] of Object.entries(MOVES)) byId(id).ariaDisabled = String(move(place) === undefined);
  for (const each of charts) each.move(place);
}

/** The address follows what is picked, without filling the browser's history. */
const remember = settled(() => {
  history.replaceState(null, "", href({ r: shown.place + 1, q: byId("search").value.trim() }));
  search(byId("search").value);
});

function pickByHand(place) {
  pick(place);
  remember();
}

function pickAndShow(place) {
  pickByHand(place);
  slider.focus({ preventScroll: true });
  byId("inspector").scrollIntoView({ block: "nearest" });
}

for (const [id, move] of Object.entries(MOVES)) {
  byId(id).addEventListener("click", () => pickByHand(move(shown.place) ?? shown.place));
}
byId("last").addEventListener("click", () => byId("rows").lastChild.scrollIntoView({ block: "nearest" }));
slider.addEventListener("input", () => pickByHand(slider.valueAsNumber - 1));
byId("search").addEventListener("input", remember);
