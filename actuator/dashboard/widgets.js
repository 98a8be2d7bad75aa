// The page's parts. Whatever comes from the app goes through text(), never
// through markup.

const byId = (id) => document.getElementById(id);

// text leaves an unchanged node alone, so that a selection in it survives.
function text(node, value) {
  if (node.textContent !== String(value)) node.textContent = value;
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
const clock = (time) => new Date(time).toLocaleTimeString();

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

// ceiling returns a round number at or above value whose half is round too.
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

// chart returns a figure with a draw(points) method. Its legend shows the latest
// values, or those under the pointer.
function chart(title, format, least, series) {
  const figure = build("chart");
  const { svg, legend, cursor, top, middle, oldest, newest } = figure.parts;
  text(figure.parts.title, title);
  const path = (className, toneName) => {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    node.setAttribute("class", className);
    tone(node, toneName);
    return node;
  };
  const lines = series.map((s) => {
    const key = legend.appendChild(element("span", "key"));
    tone(key, s.tone);
    key.append(`${s.label} `, element("b"));
    return { ...s, value: key.lastChild, area: s.filled && path("area", s.tone), line: path("line", s.tone) };
  });

  let points = [];
  let pointer = null; // from 0 at the left edge to 1
  figure.draw = (latest = points) => {
    points = latest;
    const width = [30, 60].find((seconds) => (points[0]?.age ?? 0) <= seconds) ?? 120;
    const shown = points.filter((p) => p.age <= width);
    const height = ceiling(Math.max(least, ...lines.flatMap((l) => shown.map((p) => l.read(p) ?? 0))));
    const x = (p) => (100 - (100 * p.age) / width).toFixed(2);
    const distance = (p) => Math.abs(x(p) - 100 * (pointer ?? 1));
    const picked = shown.reduce((a, b) => (distance(b) < distance(a) ? b : a), shown[0]);

    for (const l of lines) {
      // "h0" draws a dot where a point has no neighbour.
      const d = shown.map((p, i) => {
        const joined = i > 0 && l.read(shown[i - 1]) !== null;
        return l.read(p) === null ? "" : `${joined ? "L" : "M"}${x(p)} ${(100 - (100 * l.read(p)) / height).toFixed(2)}${joined ? "" : "h0"}`;
      }).join("");
      l.line.setAttribute("d", d);
      tone(l.line, shown.some(l.read) ? l.tone : "quiet"); // no red line for no rejections
      if (l.area) l.area.setAttribute("d", d && `${d}V100H${x(shown[0])}Z`);
      text(l.value, picked && l.read(picked) !== null ? format(l.read(picked)) : "–");
    }
    const pointing = pointer !== null && picked;
    cursor.setAttribute("d", pointing ? `M${x(picked)} 0V100` : "");
    text(top, format(height));
    text(middle, format(height / 2));
    text(oldest, `${span(width)} ago`);
    text(newest, pointing ? `values from ${Math.round(picked.age)} s ago` : "now");
    svg.setAttribute("aria-label", `${title} over the last ${span(width)}`);
  };
  svg.onpointermove = (event) => {
    const box = svg.getBoundingClientRect();
    pointer = (event.clientX - box.left) / box.width;
    figure.draw();
  };
  svg.onpointerleave = () => {
    pointer = null;
    figure.draw();
  };
  return figure;
}

// editor runs a form whose fields follow the app until the user edits them. Only
// edited fields go to send, which throws to refuse them.
function editor(form, send) {
  const result = form.querySelector(".result");
  const fields = [...form.elements].filter((field) => field.name);
  const edited = (field) => field.classList.contains("edited");
  const valueOf = (field) => ({ number: field.valueAsNumber, boolean: field.value === "true" })[field.dataset.type] ?? field.value;
  const say = (message, toneName) => {
    text(result, message);
    tone(result, toneName);
  };
  let current = {};
  const follow = () => {
    for (const field of fields) {
      if (!edited(field) && field.value !== String(current[field.name])) field.value = current[field.name];
    }
  };
  const forget = () => fields.forEach((field) => field.classList.remove("edited"));
  const edit = (field) => field.classList.toggle("edited", field.value !== String(current[field.name]));

  form.oninput = (event) => edit(event.target);
  form.onreset = (event) => {
    event.preventDefault();
    forget();
    follow();
    say("");
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const changes = fields.filter(edited).map((field) => [field.name, valueOf(field)]);
    if (changes.length === 0) return say("Nothing has changed.");
    say("Applying…");
    try {
      await send(Object.fromEntries(changes));
      forget();
      say(`Applied at ${clock(Date.now())}. It is not saved across restarts.`, "good");
    } catch (error) {
      say(error.message, "bad");
    }
  };
  return {
    show(values, whyReadOnly) {
      current = values;
      follow();
      form.firstElementChild.disabled = Boolean(whyReadOnly);
      if (whyReadOnly) say(whyReadOnly);
    },
    propose(values) {
      for (const [name, value] of Object.entries(values)) {
        form.elements[name].value = value;
        edit(form.elements[name]);
      }
      form.querySelector(".primary").focus();
    },
  };
}
