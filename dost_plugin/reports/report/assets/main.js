// The address says what is on show, so every view can be linked to, and Back works.

function drawFrame({ title, facts, cards, presets, notes }) {
  document.title = `${title} · DOST`;
  byId("title").textContent = title;
  byId("facts").textContent = facts;
  byId("notes").replaceChildren(...notes.map((note) => element("p", "", note)));
  byId("cards").replaceChildren(
    ...cards.map(({ name, value, basis, detail, tone }) =>
      element("div", "card", element("dt", "", name),
        element("dd", `value ${tone}`, `${value} `, element("span", "basis", basis)), element("dd", "soft", detail)),
    ),
  );
  const [top, ...rows] = presets;
  byId("presets").hidden = !top;
  if (top) drawTable(byId("presets"), top.map((name) => [name]), rows.map(([name, ...cells]) => tableRow([name], cells)));
  byId("sessions").hidden = Boolean(shown.run);
  byId("session").hidden = byId("switch").hidden = !shown.run;
  byId("back").hidden = !shown.run || !several;
}

const tableRow = (name, cells) => element("tr", "", header("row", ...name), ...cells.map((each) => element("td", "", each)));

function drawTable(section, columns, rows) {
  const top = element("tr", "", ...columns.map((name) => header("col", ...name)));
  section.querySelector("table").replaceChildren(element("thead", "", top), element("tbody", "", ...rows));
}

function drawList() {
  const numbered = overview.sessions.map((session, at) => ({ ...session, number: at + 1 }));
  numbered.sort((a, b) => b.bill[0] - a.bill[0] || b.bill[1] - a.bill[1]);
  const rows = numbered.map(({ number, title, facts, cells }) => {
    const each = tableRow([link({ s: number }, "", title), element("p", "soft", facts)], cells);
    each.dataset.number = number;
    return each;
  });
  const columns = overview.columns.map(([name, basis]) => [name, element("span", "basis", basis)]);
  drawTable(byId("sessions"), [["Session"], ...columns], rows);
}

function showList(query) {
  const left = shown.number;
  Object.assign(shown, { number: 0, session: null, run: null });
  drawFrame(overview);
  if (query !== undefined && query !== byId("filter").value) {
    byId("filter").value = query;
    filterSessions();
  }
  byId("sessions").querySelector(`[data-number="${left}"] a`)?.focus();
}

async function show() {
  const { s, p, r, m, q } = address(), asked = location.hash;
  const number = several ? Number(s) : 1;
  if (!overview.sessions[number - 1]) return showList(q);
  const entering = number !== shown.number;
  const session = entering ? await unpack(number) : shown.session;
  if (asked !== location.hash) return;  // the reader has moved on meanwhile
  const run = session.runs.find(({ preset }) => preset === p) ?? session.runs[0];
  if (run !== shown.run) {
    Object.assign(shown, { number, session, run });
    drawFrame({ ...session, cards: run.cards });
    drawRun();
    drawSwitch();
  }
  const usual = entering ? (rewrites().at(-1) ?? run.requests.length - 1) : Math.min(shown.place, run.requests.length - 1);
  byId("search").value = q ?? "";
  pick(run.requests[r - 1] ? r - 1 : usual, Number(m));
  search(q ?? "");
  if (r || q) bringIntoView();
  else if (entering && several) byId("title").focus();
}

function drawSwitch() {
  const focused = byId("switch").contains(document.activeElement);
  const links = shown.session.runs.map((run) =>
    Object.assign(link({ p: run.preset }, "", run.preset), { ariaCurrent: String(run === shown.run) }),
  );
  byId("switch").replaceChildren("Show", ...links);
  if (focused) links[shown.session.runs.indexOf(shown.run)].focus();
}

/** The step that the address names, or else the inspector. */
function bringIntoView() {
  const target = byId("rows").querySelector(".target");
  (target?.querySelector("summary") ?? slider).focus({ preventScroll: true });
  byId("inspector").scrollIntoView({ block: "start" });
  target?.scrollIntoView({ block: "nearest" });
  (target ?? byId("rows")).querySelector("mark")?.scrollIntoView({ block: "center" });
}

byId("filter").addEventListener("input", settled(() => {
  history.replaceState(null, "", href({ q: byId("filter").value }));
  filterSessions();
}));
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.type === "search") return;
  event.preventDefault();
  byId(shown.run ? "search" : "filter").focus();
});
addEventListener("hashchange", show);

if (several) drawList();
show();
