// The address says what is on show, so every view can be linked to, and the Back button works.

function drawFrame({ title, facts, cards, presets, caveats, notes }) {
  document.title = `${title} · DOST`;
  byId("title").textContent = title;
  byId("facts").textContent = facts;
  const paragraphs = (lines) => lines.map((line) => element("p", "", ...prose(line)));
  byId("notes").replaceChildren(...paragraphs(notes));
  byId("caveats").replaceChildren(...paragraphs(caveats));
  byId("caveats").hidden = !caveats.length;
  byId("cards").replaceChildren(...cards.map(drawCard));
  const [columns, ...rows] = presets;
  byId("presets").hidden = !columns;
  if (columns) {
    const headers = columns.map((name) => header("col", name));
    drawTable(byId("presets"), headers, rows.map(([name, ...cells]) => tableRow([name], cells, columns.slice(1))));
  }
  byId("sessions").hidden = Boolean(shown.run);
  byId("session").hidden = !shown.run;
  byId("switch").hidden = !shown.run;
  byId("back").hidden = !shown.run || !several;
  byId("left-out").hidden = !overview.leftOut.count || (several && Boolean(shown.run));
}

function drawCard({ name, value, basis, detail, tone }) {
  const label = element("dt", "", `${name} `, basis && element("span", "basis", basis));
  return element("div", "card", label, element("dd", `value ${tone}`, value), element("dd", "soft", detail));
}

/** On a narrow screen each cell stands on its own line, after its label. */
function tableRow(name, cells, labels) {
  const row = element("tr", "", header("row", ...name));
  for (const [at, cell] of cells.entries()) {
    row.appendChild(element("td", "", cell)).dataset.label = labels[at];
  }
  return row;
}

function drawTable(section, headers, rows) {
  section.querySelector("table").replaceChildren(element("thead", "", element("tr", "", ...headers)), element("tbody", "", ...rows));
}

/** The sessions' order: a column, where 0 is the session's own, and a direction. The most saved comes first. */
const order = { column: 1, descending: true };

function drawList() {
  const labels = overview.columns.map(([name]) => name);
  const rows = overview.sessions.map(({ title, facts, cells }, at) => {
    const row = tableRow([link({ s: at + 1 }, "", title), element("p", "soft", facts)], cells.map(([words]) => words), labels);
    row.dataset.number = at + 1;
    return row;
  });
  const headers = [["Session", "by date"], ...overview.columns].map(([name, basis], column) => {
    const button = element("button", "", name, element("span", "basis", basis));
    button.addEventListener("click", () => {
      order.descending = order.column !== column || !order.descending;
      order.column = column;
      sortList();
    });
    return header("col", button);
  });
  drawTable(byId("sessions"), headers, rows);
  sortList();
}

/** A session with no figure in the column comes last in both directions. */
function sortList() {
  const body = byId("sessions").querySelector("tbody");
  const value = (row) => {
    const session = overview.sessions[row.dataset.number - 1];
    return order.column ? session.cells[order.column - 1][1] : session.started;
  };
  const sign = order.descending ? -1 : 1;
  body.append(...[...body.rows].sort((a, b) => (value(a) === null) - (value(b) === null) || sign * (value(a) - value(b))));
  byId("sessions").querySelectorAll("thead th").forEach((cell, column) => {
    cell.ariaSort = column === order.column ? (order.descending ? "descending" : "ascending") : "none";
  });
}

function drawLeftOut() {
  byId("left-out").querySelector("summary").textContent = `Left out: ${exact(overview.leftOut.count)}`;
  byId("left-out").querySelector("ul").append(...overview.leftOut.lines.map((line) => element("li", "", line)));
  byId("left-out").open = overview.leftOut.count <= 10;
}

function showList(query) {
  const cameFrom = shown.number;
  Object.assign(shown, { number: 0, session: null, run: null });
  drawFrame(overview);
  if (query !== undefined && query !== byId("filter").value) {
    byId("filter").value = query;
    filterSessions();
  }
  byId("sessions").querySelector(`[data-number="${cameFrom}"] a`)?.focus();
}

async function show() {
  const { s, p, r, m, q } = address();
  const asked = location.hash;
  const number = several ? Number(s) : 1;
  if (!overview.sessions[number - 1]) return showList(q);
  const entering = number !== shown.number;
  const session = entering ? await unpack(number) : shown.session;
  if (asked !== location.hash) return;  // the reader has moved on meanwhile
  const run = session.runs.find(({ preset }) => preset === p) ?? session.runs[0];
  const switching = !entering && run !== shown.run;
  if (run !== shown.run) {
    Object.assign(shown, { number, session, run });
    drawFrame({ ...session, cards: run.cards });
    drawRun();
  }
  const last = run.requests.length - 1;
  const usual = entering ? (rewrites().at(-1) ?? last) : Math.min(shown.index, last);
  byId("search").value = q ?? "";
  pick(run.requests[r - 1] ? r - 1 : usual, Number(m));
  search(q ?? "");
  if ((r || q) && !switching) bringIntoView();
  else if (entering && several) byId("title").focus();
}

/** Each preset's link keeps the request, the step and the search that are on show. */
function drawSwitch() {
  const { runs } = shown.session;
  const focused = byId("switch").contains(document.activeElement);
  const kept = { r: shown.index + 1, m: shown.step, q: byId("search").value.trim() };
  const links = runs.map((run) =>
    Object.assign(link({ p: run.preset, ...kept }, "", run.preset), { ariaCurrent: String(run === shown.run) }),
  );
  byId("switch").replaceChildren("Show", ...links);
  if (focused) links[runs.indexOf(shown.run)].focus();
}

/** Scrolls to the step that the address names, or else to the inspector. */
function bringIntoView() {
  const target = byId("rows").querySelector(".target");
  (target?.querySelector("summary") ?? slider).focus({ preventScroll: true });
  byId("inspector").scrollIntoView({ block: "start" });
  target?.scrollIntoView({ block: "nearest" });
  if (address().r) (target ?? byId("rows")).querySelector("mark")?.scrollIntoView({ block: "center" });
}

byId("filter").addEventListener("input", debounced(() => {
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
drawLeftOut();
show();
