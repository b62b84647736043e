"use strict";
// What the other scripts share. They are joined into one, in the order that report.py gives.

const byId = (id) => document.getElementById(id);
const overview = JSON.parse(byId("overview").textContent);
const several = overview.sessions.length > 1;

/** What is on show: a session's number and data, one of its runs, a request's index in that run, and an open step. */
const shown = { number: 0, session: null, run: null, index: 0, step: 0 };
const text = (index) => shown.session.texts[index] ?? "";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const exact = new Intl.NumberFormat("en").format;
const plural = (count, thing) => `${exact(count)} ${thing}${count === 1 ? "" : "s"}`;

/** Strings become text nodes. Nothing on this page is ever parsed as markup. */
function element(name, className, ...children) {
  const node = Object.assign(document.createElement(name), { className });
  node.append(...children.filter(Boolean));
  return node;
}

/** Its content is built when it is first opened, which keeps long histories quick. */
function disclosure(className, summary, content, open = false) {
  const node = Object.assign(element("details", className, element("summary", "", ...summary)), { open });
  const fill = () => node.append(...content());
  if (open) fill();
  else node.addEventListener("toggle", fill, { once: true });
  return node;
}

/** An address has s (session), p (preset), r (request), m (step) and q (search). */
const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function href(changes) {
  const here = shown.run ? { s: several && shown.number, p: shown.session.runs.length > 1 && shown.run.preset } : {};
  return `#${new URLSearchParams(Object.entries({ ...here, ...changes }).filter(([, value]) => value))}`;
}

const link = (changes, className, ...children) =>
  Object.assign(element("a", className, ...children), { href: href(changes) });

const parsed = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));

async function unpack(number) {
  if (!byId(`session-${number}`)?.nextSibling) await parsed;  // a large file may still be loading
  const packed = byId(`session-${number}`).textContent;
  if (!several) return JSON.parse(packed);
  const binary = atob(packed);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Runs an action once the calls to it have paused, unless a link is followed first. */
function debounced(action) {
  let timer;
  addEventListener("hashchange", () => clearTimeout(timer));
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, 150);
  };
}

/** Matches a text whatever its case, spacing and line numbers. */
function pattern(query, wholeWords = false) {
  const words = query.trim();
  const source = words.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+(?:[0-9]+[\\t:|→]\\s*)?");
  const start = wholeWords && /^\w/.test(words) ? "(?<!\\w)" : "";
  const end = wholeWords && /\w$/.test(words) ? "(?!\\w)" : "";
  return new RegExp(start + source + end, "i");
}

/** One of DOST's sentences, with what stands between backticks set as code. */
const prose = (words) => words.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? element("code", "", piece) : piece));

/** A text, with the first places that match the query marked. */
function marked(whole, query) {
  if (!query?.trim()) return [whole];
  const pieces = whole.split(new RegExp(`(${pattern(query).source})`, "i"));
  return [...pieces.slice(0, 200).map((piece, at) => (at % 2 ? element("mark", "", piece) : piece)), pieces.slice(200).join("")];
}
