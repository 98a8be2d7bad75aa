// The charts. Each is also a slider along its time axis, so that a past value can be
// read with a mouse, a finger, the keyboard or a screen reader.

// ceiling returns a round number at or above value whose half is round too.
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

const CHART_KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };

// chart returns a figure with a draw(points, now) method, where each point has its
// age in seconds at the time now. The legend shows the latest values, or those at the cursor.
// An optional series is left out while it is all zero.
function chart(title, format, least, series) {
  const figure = build("chart");
  const { svg, legend, when, cursor, top, middle, oldest, midway, newest } = figure.parts;
  text(figure.parts.title, title);
  svg.setAttribute("aria-label", `${title}, by time`);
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

  let shown = [];
  let now = 0;
  let width = 30; // in seconds
  let cursorTime = null; // not a position, so that the cursor stays on its point as the chart moves
  const timeAt = (age) => now - 1000 * age;
  const x = (p) => (100 - (100 * p.age) / width).toFixed(2);
  const distance = (p) => Math.abs(timeAt(p.age) - (cursorTime ?? now));
  const nearest = () => shown.reduce((a, b) => (distance(b) < distance(a) ? b : a), shown[0]);

  function moveCursor(time) {
    cursorTime = time === null || time < timeAt(width) ? null : time;
    const picked = nearest();
    for (const l of lines) text(l.value, picked && l.read(picked) !== null ? format(l.read(picked)) : "–");
    const past = cursorTime !== null && picked;
    cursor.setAttribute("d", past ? `M${x(picked)} 0V100` : "");
    text(when, past ? `at ${clock(timeAt(picked.age))}` : "now");
    svg.setAttribute("aria-valuemax", Math.max(0, shown.length - 1));
    svg.setAttribute("aria-valuenow", Math.max(0, shown.indexOf(picked)));
    svg.setAttribute("aria-valuetext", `${when.textContent}: ${[...legend.children].filter((key) => !key.hidden).map((key) => key.textContent).join(", ")}`);
  }

  figure.draw = (points, at) => {
    now = at;
    width = [30, 60].find((seconds) => (points[0]?.age ?? 0) <= seconds) ?? 120;
    shown = points.filter((p) => p.age <= width);
    const height = ceiling(Math.max(least, ...lines.flatMap((l) => shown.map((p) => l.read(p) ?? 0))));
    for (const l of lines) {
      l.value.parentNode.hidden = l.optional && !shown.some(l.read);
      l.line.style.display = l.value.parentNode.hidden ? "none" : "";
      // "h0" draws a dot where a point has no neighbour.
      const d = shown.map((p, i) => {
        const joined = i > 0 && l.read(shown[i - 1]) !== null;
        return l.read(p) === null ? "" : `${joined ? "L" : "M"}${x(p)} ${(100 - (100 * l.read(p)) / height).toFixed(2)}${joined ? "" : "h0"}`;
      }).join("");
      l.line.setAttribute("d", d);
      tone(l.line, shown.some(l.read) ? l.tone : "quiet"); // no red line for no rejections
      if (l.area) l.area.setAttribute("d", d && `${d}V100H${x(shown[0])}Z`);
    }
    text(top, format(height));
    text(middle, format(height / 2));
    text(oldest, clock(timeAt(width)));
    text(midway, clock(timeAt(width / 2)));
    text(newest, clock(now));
    moveCursor(cursorTime);
  };

  const follow = (event) => {
    const box = svg.getBoundingClientRect();
    moveCursor(timeAt(width * Math.min(1, (box.right - event.clientX) / box.width)));
  };
  svg.onpointerdown = svg.onpointermove = follow;
  // A finger leaves as it lifts. Its tap has given the chart the focus, which keeps the cursor.
  svg.onpointerleave = (event) => moveCursor(event.pointerType === "mouse" ? null : cursorTime);
  svg.onpointerup = () => svg.focus({ preventScroll: true });
  svg.onblur = svg.onpointercancel = () => moveCursor(null);
  svg.onkeydown = (event) => {
    if (event.key === "Escape") moveCursor(null);
    if (!(event.key in CHART_KEYS) || event.altKey || event.metaKey || shown.length === 0) return;
    event.preventDefault();
    const next = shown[Math.max(0, shown.indexOf(nearest()) + CHART_KEYS[event.key])];
    moveCursor(next ? timeAt(next.age) : null);
  };
  return figure;
}
