// Pools. cards.js says what a kind has.

const NO_MAXIMUM = 2 ** 31 - 1;
const WORKERS_SHOWN = 8;
const WITHOUT_SIZE = { "the pool sizes itself": "The pool sizes itself.", "not enough data": "No suggested size: not enough data." };

const overloaded = (pool) => has(pool, "saturated", "backlog", "rejecting", "expiring", "ceiling");
const heldUp = (pool) => has(pool, "hot-key", "retrying", "deferred");

function labels(pool) {
  const running = pool.state === "RUNNING";
  const found = pool.diagnosis.map((f) => [f.kind, toneOf(f.kind)]);
  const state = running && found.length > 0 ? [] : [[pool.state.toLowerCase(), running ? "good" : "quiet"]];
  return [...state, ...found, ...(pool.settings.rate ? [[`at most ${rateSetting(pool.settings.rate)}`, "quiet"]] : [])];
}

function remedy(pool) {
  const lacksWorkers = heldUp(pool) ? has(pool, "saturated", "backlog") : overloaded(pool);
  const size = lacksWorkers && pool.sizing.suggestedPoolSize;
  return size > pool.counts.poolSize ? ` This load needs about ${plural(size, "worker")}.` : "";
}

function showSummary(parts, pool) {
  const { settings, counts, recent } = pool;
  const limited = counts.limit < NO_MAXIMUM;
  const workers = limited ? counts.limit : counts.poolSize;
  const pressure = overloaded(pool) || heldUp(pool) ? "warn" : "accent";
  text(parts.workers, `${whole(counts.active)} busy of ${limited ? whole(workers) : "∞"}`);
  parts.workers.parentNode.title = `${plural(counts.poolSize, "worker")} started, core size ${whole(settings.corePoolSize)}`;
  fill(parts.startedBar, counts.poolSize, workers, pressure);
  fill(parts.busyBar, counts.active, workers, pressure);

  const capacity = settings.queueCapacity;
  text(parts.queue, capacity === 0 && counts.queued === 0 ? "none" : `${whole(counts.queued)} of ${capacity === UNBOUNDED ? "∞" : whole(capacity)}`);
  const room = capacity === UNBOUNDED ? counts.queued + 1000 : capacity;
  fill(parts.queueBar, counts.queued - counts.deferred, room, pressure);
  fill(parts.deferredBar, counts.deferred && counts.queued, room, pressure);
  text(parts.deferred, counts.deferred ? `${whole(counts.deferred)} deferred` : "");

  const refused = recent.rejectedPerSecond + recent.evictedPerSecond;
  text(parts.done, rate(recent.completedPerSecond));
  text(parts.rejected, rate(refused));
  tone(parts.rejected, refused > 0 && "bad");
  text(parts.wait, p99(recent.waitSeconds));
  text(parts.run, p99(recent.runSeconds));
}

function prepareBody(body) {
  body.charts = [
    chart("Throughput", (n) => `${rate(n)}/s`, 2, [
      { label: "arriving", tone: "quiet", read: (p) => p.arrived },
      { label: "done", tone: "accent", filled: true, read: (p) => p.completed },
      { label: "retries", tone: "other", optional: true, read: (p) => p.retried ?? 0 },
    ]),
    chart("Rejections", (n) => `${rate(n)}/s`, 2, [
      { label: "rejected or dropped", tone: "bad", filled: true, read: (p) => p.refused },
    ]),
    chart("Latency, p99", span, 1e-3, [
      { label: "wait", tone: "warn", read: (p) => p.wait },
      { label: "run", tone: "accent", read: (p) => p.run },
    ]),
  ];
  body.parts.charts.append(...body.charts);
  body.limitChart = chart("Adaptive limit", whole, 2, [
    { label: "busy", tone: "accent", filled: true, read: (p) => p.active ?? 0 },
    { label: "limit", tone: "other", read: (p) => p.limit },
  ]);
  body.parts.limitChart.append(body.limitChart);
}

function showLimit({ parts, limitChart }, { settings, chart: points, lastLimitMove: move }) {
  parts.limitPart.hidden = !settings.adaptive;
  if (!settings.adaptive) return;
  limitChart.draw(points, receivedAt);
  text(parts.lastMove, move ? `${move.message} That was ${span(move.ageSeconds)} ago.` : "The limit has not had to move yet.");
}

function showDeferred(parts, { counts, behindKeys = 0, inBackoff = 0, longestKeys = [] }) {
  parts.deferredPart.hidden = counts.deferred === 0;
  const reasons = { "behind their keys": behindKeys, "in backoff": inBackoff, "delayed, or batches": counts.deferred - behindKeys - inBackoff };
  rows(parts.reasons, Object.entries(reasons).filter(([, n]) => n > 0).map(([reason, n]) => ({ cells: [reason, "", whole(n)] })));
  parts.keysPart.hidden = behindKeys === 0;
  if (!hasSelection(parts.keys)) rows(parts.keys, longestKeys.map(({ key, waiting }) => ({ cells: [key, "", whole(waiting)] })));
  text(parts.noKeys, app.unlocked ? "" : whyLocked("the keys"));
}

function showBody(body, pool) {
  const { parts } = body;
  const { settings, counts, sizing } = pool;
  body.charts.forEach((figure) => figure.draw(pool.chart, receivedAt));
  showLimit(body, pool);

  const size = sizing.suggestedPoolSize;
  const [, advice, reason] = sizing.message.match(/^(.*?): (.*)$/s);
  text(parts.advice, size ? `Suggested: ${advice}.` : WITHOUT_SIZE[advice] ?? "No suggested size.");
  text(parts.reason, `${reason[0].toUpperCase()}${reason.slice(1)}.`);
  text(parts.adopt, `Use ${size}`);
  const shrinksInTrouble = (severity(pool) > 0 || counts.queued > counts.poolSize) && size < settings.corePoolSize;
  const changesNothing = settings.adaptive ? size <= settings.maxPoolSize : size === settings.corePoolSize;
  parts.adopt.hidden = !size || changesNothing || shrinksInTrouble || Boolean(whyReadOnly(described.endpoint));
  parts.adopt.onclick = () => body.editor.propose(settings.adaptive ? { maxPoolSize: size } : {
    corePoolSize: size,
    maxPoolSize: settings.queueCapacity === UNBOUNDED && !settings.growFirst ? size : Math.max(size, settings.maxPoolSize),
  });

  const busy = [...pool.busyWorkers].sort((a, b) => b.stuck - a.stuck || a.longLived - b.longLived || b.runningSeconds - a.runningSeconds);
  rows(parts.busy, busy.slice(0, WORKERS_SHOWN).map((w) => ({
    cells: [w.name, w.stuck ? "stuck" : w.longLived ? "long-lived" : "", settings.disableTiming ? "" : span(w.runningSeconds)],
    tone: w.stuck && "bad",
  })));
  const more = busy.length - WORKERS_SHOWN;
  text(parts.moreBusy, busy.length === 0 ? "None at the moment." : more > 0 ? `and ${whole(more)} more` : "");

  showDeferred(parts, pool);

  const totals = described.counters.map((what) => `${whole(counts[what])} ${what}`);
  text(parts.lifetime, `Since the start: ${totals.map(unbroken).join(" · ")} · at most ${plural(counts.largestPoolSize, "worker")}`);
}

// A maximum that was declared as 0 moves with the core size. So with a new core size, the
// maximum that the form shows is sent, unless following gives the same.
function fromForm(changes, shown, pool) {
  if (!pool.maxFollowsCore || !("corePoolSize" in changes)) return changes;
  return { ...changes, maxPoolSize: shown.maxPoolSize === shown.corePoolSize ? undefined : shown.maxPoolSize };
}

KINDS.push({
  ...described, labels, remedy, showSummary, prepareBody, showBody, fromForm,
  title: "Pools",
  stats: { done: "Done/s", rejected: "Rejected/s", wait: "Wait p99", run: "Run p99" },
  mainFields: {
    corePoolSize: "Core size", maxPoolSize: "Max size", queueCapacity: "Queue", keepAlive: "Keep-alive", rejection: "When full", rate: "Rate",
  },
  buttons: { pause: pauseSetting },
  fields: described.fields.filter((field) => field.name !== "paused"), // it has a button
  toForm: (settings) => ({ rate: rateSetting(settings.rate) }),
});
