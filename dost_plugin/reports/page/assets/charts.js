// The two charts. They are drawn in pixels, and again on a resize, so that their text keeps its size.

const MARGIN = { left: 46, right: 10, top: 18, bottom: 22 };

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

/** Multiples of a round step, from zero to at least `top`. */
function ticks(top, about) {
  const power = 10 ** Math.floor(Math.log10(top / about));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= top / about);
  return Array.from({ length: Math.ceil(top / step) + 1 }, (_, index) => index * step);
}

const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

/** `others` are the presets that are not picked. Returns functions that move its cursor and end it. */
function chart(frame, { raw, rawName, dost, others, format, unit = "", windows = [], rewrites = [], onPick }) {
  const count = raw.length;
  const tip = element("div", "tip");
  const cursor = shape("g", {});
  const peak = largest([...raw, ...dost, ...others.flatMap((other) => other.values)]) || 1;
  // A window far above every request would flatten the curves, so it is drawn at the top, off the scale.
  const near = largest(windows.filter((size) => size <= 2 * peak));
  const levels = ticks(Math.max(peak, near), 5);
  const top = levels.at(-1) * (largest(windows) > levels.at(-1) ? 1.1 : 1);
  let width = 0;
  let height = 0;
  let picked = 0;
  const inner = () => width - MARGIN.left - MARGIN.right;
  const x = (index) => MARGIN.left + inner() * (count > 1 ? index / (count - 1) : 0.5);
  const y = (value) => MARGIN.top + (height - MARGIN.top - MARGIN.bottom) * (1 - Math.min(1, value / top));
  const path = (values) => "M" + values.map((v, i) => `${x(i).toFixed(1)},${y(v).toFixed(1)}`).join("L");

  function axes() {
    const numbers = ticks(count, inner() / 70).filter((n) => Number.isInteger(n) && n > 1 && n <= count);
    return [
      ...levels.flatMap((level) => [
        shape("path", { class: "grid", d: `M${MARGIN.left},${y(level)}h${inner()}` }),
        shape("text", { x: MARGIN.left - 8, y: y(level) + 4, "text-anchor": "end" }, format(level)),
      ]),
      ...[1, ...numbers].map((n) => shape("text", { x: x(n - 1), y: height - 4, "text-anchor": "middle" }, n)),
    ];
  }

  function series(values, kind) {
    return [
      shape("path", { class: `area ${kind}`, d: `${path(values)}V${y(0)}H${x(0)}Z` }),
      shape("path", { class: `line ${kind}`, d: path(values) }),
    ];
  }

  function windowLine() {
    if (!windows.length) return [];
    const label = `Context window: ${format(windows[0])}${unit}${windows[0] > top ? ", above this scale" : ""}`;
    const d = `M${MARGIN.left},${y(windows[0])}${path(windows).replace("M", "L")}H${width - MARGIN.right}`;
    return [shape("path", { class: "window", d }), shape("text", { x: MARGIN.left, y: y(windows[0]) - 6 }, label)];
  }

  function diamond(index) {
    const r = rewrites.length > inner() / 12 ? 3.5 : 6;
    const d = `M${x(index)},${y(dost[index]) - r}l${r},${r}l${-r},${r}l${-r},${-r}Z`;
    return shape("path", { class: "dot rewrite", d });
  }

  function point(index) {
    if (index >= count) return cursor.replaceChildren();
    cursor.replaceChildren(
      shape("path", { class: "cursor", d: `M${x(index)},${y(top)}V${y(0)}` }),
      shape("circle", { class: "dot raw", cx: x(index), cy: y(raw[index]), r: 4 }),
      shape("circle", { class: "dot dost", cx: x(index), cy: y(dost[index]), r: 4 }),
    );
  }

  function under(event) {
    const share = (event.clientX - frame.getBoundingClientRect().left - MARGIN.left) / inner();
    return Math.max(0, Math.min(count - 1, Math.round(share * (count - 1))));
  }

  const observer = new ResizeObserver(() => {
    ({ clientWidth: width, clientHeight: height } = frame);
    if (!width) return;
    const svg = shape("svg", {});
    svg.append(...axes(), ...series(raw, "raw"), ...series(dost, "dost"), ...windowLine());
    svg.append(...others.map(({ kind, values }) => shape("path", { class: `line ${kind}`, d: path(values) })));
    svg.append(cursor, ...rewrites.map(diamond));
    frame.replaceChildren(svg);
    point(picked);
  });
  observer.observe(frame);

  frame.onpointermove = (event) => {
    const index = under(event);
    tip.textContent = `Request ${index + 1}\n${rawName}: ${format(raw[index])}${unit}\nWith DOST: ${format(dost[index])}${unit}`;
    for (const { name, values } of others) tip.append(`\nWith ${name}: ${format(values[index])}${unit}`);
    frame.append(tip);
    tip.style.left = `${x(index) > width / 2 ? x(index) - tip.offsetWidth - 10 : x(index) + 10}px`;
    point(index);
  };
  frame.onpointerleave = () => {
    tip.remove();
    point(picked);
  };
  frame.onclick = (event) => onPick(under(event));
  return { move: (index) => point((picked = index)), end: () => observer.disconnect() };
}
