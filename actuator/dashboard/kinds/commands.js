// Commands. cards.js says what a kind has.

const { outcomes, fallbacks } = described.counters;

const breakerMode = ({ forceOpen, forceClosed }) => (forceOpen ? "forced open" : forceClosed ? "forced closed" : "automatic");

function labels(command) {
  const mode = breakerMode(command.settings.breaker);
  const state = mode === "automatic" ? command.state.toLowerCase().replace("_", "-") : mode;
  const breaker = [`breaker ${state}`, { closed: "good", "half-open": "warn", "forced closed": "warn" }[state] ?? "bad"];
  return [breaker, ...command.diagnosis.filter((f) => !["open", "forced"].includes(f.kind)).map((f) => [f.kind, toneOf(f.kind)])];
}

function showSummary(parts, command) {
  const { recent } = command;
  const count = (outcome) => recent.outcomes[outcome.name];
  const calls = sum(outcomes.map(count));
  const errors = sum(outcomes.filter((o) => o.isError).map(count));
  const judged = errors + recent.outcomes.success;
  const commonest = outcomes.filter(count).sort((a, b) => count(b) - count(a)).slice(0, 2);
  text(parts.mix, commonest.map((o) => `${whole(count(o))} ${o.words}`).join(", ") || "no calls");
  sync(parts.bar, outcomes, byName, () => element("span"), (bar, o) => fill(bar, count(o), calls, o.tone));
  text(parts.calls, rate(calls / recent.windowSeconds));
  text(parts.errors, judged ? `${rate((100 * errors) / judged)}%` : "–");
  tone(parts.errors, severity(command) > 0 && errors > 0 && "bad");
  text(parts.active, whole(command.active));
  text(parts.latency, p99(recent.latencySeconds));
}

function prepareBody(body) {
  // Outcomes that share a colour share a line.
  const lines = { good: "succeeded", bad: "failed", warn: "timed out or rejected", other: "short-circuited", quiet: "other" };
  body.charts = [
    chart("Outcomes", (n) => `${rate(n)}/s`, 2, Object.entries(lines).map(([toneName, label]) => ({
      label, tone: toneName, filled: toneName === "good", optional: toneName !== "good",
      read: (p) => sum(outcomes.filter((o) => o.tone === toneName).map((o) => p.perSecond[o.name] ?? 0)),
    }))),
    chart("Latency, p99", span, 1e-3, [{ label: "call", tone: "accent", read: (p) => p.latency }]),
  ];
  body.parts.charts.append(...body.charts);
}

function showBody({ parts, charts }, command) {
  charts.forEach((figure) => figure.draw(command.chart, receivedAt));
  text(parts.window, `Last ${Math.round(command.recent.windowSeconds)} s`);
  const counted = (group) => (o) => ({
    cells: [o.words, whole(command.recent[group][o.name]), whole(command[group][o.name])],
    tone: command.recent[group][o.name] > 0 && o.tone,
  });
  rows(parts.outcomes, [...outcomes.map(counted("outcomes")), ...fallbacks.map(counted("fallbacks"))]);
}

KINDS.push({
  ...described, labels, showSummary, prepareBody, showBody,
  title: "Commands",
  stats: { calls: "Calls/s", errors: "Errors", active: "In flight", latency: "Call p99" },
  mainFields: { timeout: "Timeout" },

  // The template's one field stands for the two settings that force the breaker.
  fields: described.fields.filter((field) => !field.name.startsWith("breaker.force")),
  standsFor: { breaker: ["breaker.forceOpen", "breaker.forceClosed"] },
  toForm: (settings) => ({ breaker: breakerMode(settings.breaker) }),
  fromForm: ({ breaker, ...others }) => ({
    ...others,
    breaker: breaker && { forceOpen: breaker === "forced open", forceClosed: breaker === "forced closed" },
  }),
});
