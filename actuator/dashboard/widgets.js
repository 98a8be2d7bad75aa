// The page's parts. Whatever comes from the app goes through text(), never
// through markup.

const byId = (id) => document.getElementById(id);

// text leaves an unchanged node alone, so that a selection in it survives.
function text(node, value) {
  if (node.textContent !== String(value)) node.textContent = value;
}

function hasSelection(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// quotable is text for what people copy. While any of it is selected, it does not change.
function quotable(node, value) {
  if (!hasSelection(node) || !node.textContent) text(node, value);
}

// Rows do not move under someone who is pointing at them, typing in them or copying from them.
const inUse = (list) => list.matches(":hover, :focus-within") || hasSelection(list);

// keepingFocus runs update. If that hides, disables or removes what has the focus, the
// nearest container with a tabindex gets it, so that the keyboard keeps its place.
function keepingFocus(update) {
  const trail = [];
  for (let node = document.activeElement; node && node !== document.body; node = node.parentElement) trail.push(node);
  update();
  const usable = (node) => node.getClientRects().length > 0 && !node.matches(":disabled");
  if (trail.length === 0 || (usable(document.activeElement) && document.activeElement !== document.body)) return;
  trail.find((node, i) => usable(node) && (i === 0 || node.matches("[tabindex]")))?.focus({ preventScroll: true });
}

function tone(node, name) {
  node.dataset.tone = name || "";
}

// build copies a template. Each <slot name="x"> is replaced by the elements with
// slot="x" in the template filler. The copy's .parts holds its data-part elements.
function build(template, filler) {
  const node = byId(template).content.firstElementChild.cloneNode(true);
  for (const slot of node.querySelectorAll("slot")) {
    slot.replaceWith(...[...byId(filler).content.querySelectorAll(`[slot=${slot.name}]`)].map((n) => n.cloneNode(true)));
  }
  node.parts = Object.fromEntries([...node.querySelectorAll("[data-part]")].map((n) => [n.dataset.part, n]));
  return node;
}

function element(tag, className = "") {
  return Object.assign(document.createElement(tag), { className });
}

// sync gives parent one child for each item, and keeps those it has by key.
function sync(parent, items, keyOf, create, update, reorder = true) {
  const old = parent.byKey ?? new Map();
  const now = new Map(items.map((item, i) => [keyOf(item, i), item]));
  for (const [key, node] of old) if (!now.has(key)) node.remove();
  parent.byKey = new Map();
  let next = parent.firstElementChild;
  for (const [key, item] of now) {
    const node = old.get(key) ?? create(item);
    parent.byKey.set(key, node);
    if (node === next) next = next.nextElementSibling;
    else if (reorder) parent.insertBefore(node, next);
    else if (!node.parentNode) parent.append(node);
    update(node, item);
  }
}

const byIndex = (_, i) => i;
const byName = (item) => item.name;

const whole = new Intl.NumberFormat("en").format;
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" }).format;
const rate = (n) => (n > 0 && n < 0.1 ? "<0.1" : threeDigits(Math.round(n * 10) / 10));
const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const unbroken = (phrase) => phrase.replaceAll(" ", "\u00a0");
const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

function span(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 0.9995e-3) return `${threeDigits(Math.round(seconds * 1e7) / 10)} µs`;
  if (seconds < 0.9995) return `${threeDigits(seconds * 1e3)} ms`;
  if (seconds < 120) return `${threeDigits(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${threeDigits(seconds / 3600)} h`;
}

const p99 = (latency) => (latency.count ? span(latency.p99) : "–");

function fill(bar, part, total, toneName) {
  bar.style.width = part > 0 ? `max(3px, ${Math.min(100, (100 * part) / total)}%)` : "0";
  tone(bar, toneName);
}

function chips(parent, labels) {
  sync(parent, labels, byIndex, () => element("span", "chip"), (chip, [label, toneName]) => {
    text(chip, label);
    tone(chip, toneName);
  });
}

// rows fills a table from {cells, tone, hint}.
function rows(tbody, items) {
  sync(tbody, items, byIndex, () => build("row"), (row, item) => {
    [...row.children].forEach((cell, i) => text(cell, item.cells[i] ?? ""));
    tone(row, item.tone);
    row.title = item.hint ?? "";
  });
}

// brief gives a time in the browser's zone, with its date unless that is today.
function brief(time) {
  const at = new Date(time);
  if (at.toDateString() === new Date().toDateString()) return clock(at);
  const year = at.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return at.toLocaleString("en-GB", { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
}

// rateSetting writes a rate as it was likely given: 100/m, not 1.6666666666666667.
function rateSetting(perSecond) {
  const [unit, seconds] = Object.entries({ s: 1, m: 60, h: 3600 }).find(([, n]) => Math.round(perSecond * n) / n === perSecond) ?? [];
  return perSecond === 0 ? "0" : unit ? `${Math.round(perSecond * seconds)}/${unit}` : `${perSecond}/s`;
}
