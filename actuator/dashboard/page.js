// The page: it polls once a second, and updates its elements in place.

// With the origin, since a path that begins with two slashes would name a host.
const base = location.origin + location.pathname.replace(/\/dashboard\/*$/, "");
const UNBOUNDED = -1;
const NO_MAXIMUM = 2 ** 31 - 1;
const PROBLEMS_SHOWN = 8;
const WORKERS_SHOWN = 8;

let app = null; // the last data
let health = null;
let receivedAt = 0;

// The token stays in its field: it is in no URL and no storage.
const token = () => byId("token").value.trim();

function request(path, options = {}) {
  const headers = { Accept: "application/json" };
  if (/^[!-~]+$/.test(token())) headers.Authorization = `Bearer ${token()}`;
  return fetch(`${base}/${path}`, { ...options, headers, signal: AbortSignal.timeout(4000) });
}

async function post(endpoint, name, body) {
  let response;
  try {
    response = await request(`${endpoint}/${encodeURIComponent(name)}`, { method: "POST", body: JSON.stringify(body) });
  } catch {
    throw new Error("The app did not answer. Check the settings to see whether the change was made.");
  }
  if (response.status === 401) {
    byId("token").focus();
    throw new Error(token() ? "The token is wrong." : "Enter the token at the top of the page, and apply again.");
  }
  if (!response.ok) {
    const reason = await response.json().then((failure) => failure.message, () => `HTTP ${response.status}`);
    throw new Error(`Not applied: ${reason}`);
  }
  await refresh();
}

function whyReadOnly(endpoint) {
  if (!app.hasToken) return "Read-only: the actuator has no token.";
  return app.exposed.includes(endpoint) ? "" : `Read-only: the ${endpoint} endpoint is not exposed.`;
}

const toneOf = (kind) => (["saturated", "backlog", "restart"].includes(kind) ? "warn" : "bad");
const severity = (item) => Math.max(0, ...item.diagnosis.map((f) => (toneOf(f.kind) === "bad" ? 2 : 1)));
const worstFirst = (items) => [...items].sort((a, b) => severity(b) - severity(a));
const has = (item, ...kinds) => item.diagnosis.some((f) => kinds.includes(f.kind));
const overloaded = (pool) => has(pool, "saturated", "backlog", "rejecting");
const words = (name) => name.replace(/\.|(?=[A-Z])/g, " ").toLowerCase();
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function showFindings(parent, findings) {
  sync(parent, findings, (f) => f.kind, () => build("finding"), (node, f) => {
    tone(node, toneOf(f.kind));
    text(node.parts.kind, f.kind);
    text(node.parts.message, f.message);
    sync(node.parts.tasks, f.tasks ?? [], (task) => task.worker, () => build("task"), ({ parts }, task) => {
      text(parts.title, `Stack of ${task.worker}, running for ${span(task.runningSeconds)}`);
      text(parts.stack, task.stack ?? (app.hasToken ? "Enter the token to see stacks." : "Stacks need a token, a loopback Addr, or threaddump in Expose."));
    });
  });
}

function showSettings(tbody, item) {
  const inOrder = Object.entries(item.settings).flatMap(([name, value]) =>
    typeof value === "object" ? Object.entries(value).map(([inner, v]) => [`${name}.${inner}`, v]) : [[name, value]]);
  rows(tbody, inOrder.map(([path, value]) => {
    const { source, detail } = item.origins[path];
    const from = source === "actuator" ? `actuator, ${clock(detail)}` : detail?.replace(/^.*[/\\]/, "") ?? source;
    const shown = path === "queueCapacity" && value === UNBOUNDED ? "no limit" : value === "" ? "none" : value;
    return { cells: [words(path), shown, from], tone: source === "code" ? "" : "accent", hint: detail && `${source}: ${detail}` };
  }));
}

// card makes a row that unfolds. Its body is built when first needed.
function card(template) {
  const node = build(template);
  node.ontoggle = () => node.open && refreshSoon();
  return node;
}

function poolBody(name) {
  const body = build("pool-body");
  body.charts = [
    chart("Throughput", (n) => `${rate(n)}/s`, 2, [
      { label: "arriving", tone: "quiet", read: (p) => p.arrived },
      { label: "done", tone: "accent", filled: true, read: (p) => p.completed },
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
  body.editor = editor(body.parts.form, (changes) => post("executors", name, changes));
  return body;
}

function showPool(node, pool) {
  const { parts } = node;
  const { settings, counts, recent } = pool;
  const running = pool.state === "RUNNING";
  const labels = pool.diagnosis.map((f) => [f.kind, toneOf(f.kind)]);
  if (!running || labels.length === 0) labels.unshift([pool.state.toLowerCase(), running ? "good" : "quiet"]);
  node.dataset.severity = severity(pool);
  text(parts.name, pool.name);
  chips(parts.chips, labels);

  const limited = settings.maxPoolSize < NO_MAXIMUM;
  const workers = limited ? settings.maxPoolSize : counts.poolSize;
  const pressure = overloaded(pool) ? "warn" : "accent";
  text(parts.workers, `${whole(counts.active)} busy of ${limited ? whole(workers) : "∞"}`);
  parts.workers.parentNode.title = `${plural(counts.poolSize, "worker")} started, core size ${whole(settings.corePoolSize)}`;
  fill(parts.startedBar, counts.poolSize, workers, pressure);
  fill(parts.busyBar, counts.active, workers, pressure);

  const capacity = settings.queueCapacity;
  text(parts.queue, capacity === 0 && counts.queued === 0 ? "none" : `${whole(counts.queued)} of ${capacity === UNBOUNDED ? "∞" : whole(capacity)}`);
  fill(parts.queueBar, counts.queued, capacity === UNBOUNDED ? counts.queued + 1000 : capacity, pressure);

  const refused = recent.rejectedPerSecond + (settings.rejection === "discard-oldest" ? recent.droppedPerSecond : 0);
  text(parts.done, rate(recent.completedPerSecond));
  text(parts.rejected, rate(refused));
  tone(parts.rejected, refused > 0 && "bad");
  text(parts.wait, p99(recent.waitSeconds));
  text(parts.run, p99(recent.runSeconds));
  if (node.open && pool.chart) showPoolBody((node.body ??= node.appendChild(poolBody(pool.name))), pool);
}

function showPoolBody(body, pool) {
  const { parts } = body;
  const { settings, counts, sizing } = pool;
  showFindings(parts.findings, pool.diagnosis);
  body.charts.forEach((figure) => figure.draw(pool.chart));
  showSettings(parts.settings, pool);

  const readOnly = whyReadOnly("executors");
  const size = sizing.suggestedPoolSize;
  const [, advice, reason] = sizing.message.match(/^(.*?): (.*)$/s);
  body.editor.show(settings, readOnly);
  text(parts.advice, size ? `Suggested: ${advice}.` : "No suggested size: not enough data.");
  text(parts.reason, `${reason[0].toUpperCase()}${reason.slice(1)}.`);
  text(parts.adopt, `Use ${size}`);
  const shrinksInTrouble = (severity(pool) > 0 || counts.queued > counts.poolSize) && size < settings.corePoolSize;
  parts.adopt.hidden = !size || size === settings.corePoolSize || shrinksInTrouble || Boolean(readOnly);
  parts.adopt.onclick = () => body.editor.propose({
    corePoolSize: size,
    maxPoolSize: settings.queueCapacity === UNBOUNDED ? size : Math.max(size, settings.maxPoolSize),
  });

  const busy = [...pool.busyWorkers].sort((a, b) => b.stuck - a.stuck || a.longLived - b.longLived || b.runningSeconds - a.runningSeconds);
  rows(parts.busy, busy.slice(0, WORKERS_SHOWN).map((w) => ({
    cells: [w.name, w.stuck ? "stuck" : w.longLived ? "long-lived" : "", settings.disableTiming ? "" : span(w.runningSeconds)],
    tone: w.stuck && "bad",
  })));
  const more = busy.length - WORKERS_SHOWN;
  text(parts.moreBusy, busy.length === 0 ? "None at the moment." : more > 0 ? `and ${whole(more)} more` : "");

  const totals = ["accepted", "completed", "failed", "dropped", "rejected"].map((what) => `${whole(counts[what])} ${what}`);
  text(parts.lifetime, `Since the start: ${totals.map(unbroken).join(" · ")} · at most ${plural(counts.largestPoolSize, "worker")}`);
}

const OUTCOME_TONES = {
  success: "good", failure: "bad", panic: "bad", timeout: "warn", rejected: "warn",
  short_circuited: "other", bad_request: "quiet", canceled: "quiet", stopped: "quiet",
};

const OUTCOME_LABELS = {
  success: "succeeded", failure: "failed", panic: "panicked", timeout: "timed out",
  short_circuited: "short-circuited", bad_request: "bad requests",
};
const outcomeLabel = (kind) => OUTCOME_LABELS[kind] ?? kind;

const breakerMode = ({ forceOpen, forceClosed }) => (forceOpen ? "forced open" : forceClosed ? "forced closed" : "automatic");

function commandBody(name) {
  const body = build("command-body");
  body.editor = editor(body.parts.form, ({ breaker, timeout }) => post("commands", name, {
    timeout,
    breaker: breaker && { forceOpen: breaker === "forced open", forceClosed: breaker === "forced closed" },
  }));
  return body;
}

function showCommand(node, command) {
  const { parts } = node;
  const { outcomes, windowSeconds, latencySeconds } = command.recent;
  const mode = breakerMode(command.settings.breaker);
  const state = mode === "automatic" ? command.state.toLowerCase().replace("_", "-") : mode;
  const labels = [[`breaker ${state}`, { closed: "good", "half-open": "warn", "forced closed": "warn" }[state] ?? "bad"]];
  if (has(command, "failing")) labels.push(["failing", "bad"]);
  node.dataset.severity = severity(command);
  text(parts.name, command.name);
  chips(parts.chips, labels);

  const kinds = Object.keys(OUTCOME_TONES);
  const calls = sum(Object.values(outcomes));
  const errors = outcomes.failure + outcomes.panic + outcomes.timeout + outcomes.rejected;
  const commonest = kinds.filter((kind) => outcomes[kind]).sort((a, b) => outcomes[b] - outcomes[a]).slice(0, 2);
  text(parts.mix, commonest.map((kind) => `${whole(outcomes[kind])} ${outcomeLabel(kind)}`).join(", ") || "no calls");
  sync(parts.bar, kinds, String, () => element("span"), (bar, kind) => fill(bar, outcomes[kind], calls, OUTCOME_TONES[kind]));
  text(parts.calls, rate(calls / windowSeconds));
  text(parts.errors, errors + outcomes.success ? `${rate((100 * errors) / (errors + outcomes.success))}%` : "–");
  tone(parts.errors, severity(command) > 0 && errors > 0 && "bad");
  text(parts.active, whole(command.active));
  text(parts.latency, p99(latencySeconds));
  if (!node.open) return;

  const body = (node.body ??= node.appendChild(commandBody(command.name)));
  showFindings(body.parts.findings, command.diagnosis);
  showSettings(body.parts.settings, command);
  body.editor.show({ breaker: mode, timeout: command.settings.timeout }, whyReadOnly("commands"));
  text(body.parts.window, `Last ${Math.round(windowSeconds)} s`);
  const counted = (label, group, kind) => ({
    cells: [label, whole(command.recent[group][kind]), whole(command[group][kind])],
    tone: command.recent[group][kind] > 0 && OUTCOME_TONES[kind],
  });
  rows(body.parts.outcomes, [
    ...kinds.map((kind) => counted(outcomeLabel(kind), "outcomes", kind)),
    ...["success", "failure", "rejected"].map((kind) => counted(`fallback ${outcomeLabel(kind)}`, "fallbacks", kind)),
  ]);
}

// problems has one entry for each thing that is wrong, with its main reason.
function problems() {
  const found = [];
  const add = (name, kind, message, list) => found.push({ key: `${list ?? kind}:${name}`, name, kind, message, list });
  for (const [name, component] of Object.entries(health?.components ?? {})) {
    if (component.status === "DOWN") add(name, "down", component.details?.error ?? "This health indicator is down.");
  }
  const file = app.configFile;
  if (file?.problem) add("Configuration file", "not applied", `${file.problem}\nThe last good settings are in force.`);
  if (file?.needsRestart) add("Configuration file", "restart", `These changes need a restart: ${file.needsRestart.join(", ")}.`);
  for (const [list, items] of [["pools", app.executors], ["commands", app.commands]]) {
    for (const item of worstFirst(items).filter(severity)) {
      const size = overloaded(item) && item.sizing.suggestedPoolSize;
      const advice = size > item.counts?.poolSize ? ` This load needs about ${plural(size, "worker")}.` : "";
      add(item.name, item.diagnosis[0].kind, item.diagnosis.map((f) => f.message).join(" ") + advice, list);
    }
  }
  return found.sort((a, b) => (toneOf(b.kind) === "bad") - (toneOf(a.kind) === "bad"));
}

function reveal(list, name) {
  const node = byId(list).byKey.get(name);
  if (node.hidden) {
    byId("filter").value = "";
    render();
  }
  node.open = true;
  node.firstElementChild.focus({ preventScroll: true });
  node.scrollIntoView({ block: "start" });
}

function showVerdict() {
  const found = problems();
  const phase = app.stopping ? "The app is stopping" : app.starting ? "The app is starting" : "";
  const trouble = found.length ? `${plural(found.length, "problem")} ${found.length === 1 ? "needs" : "need"} attention` : "";
  text(byId("headline"), [phase, trouble].filter(Boolean).join(": ") || "All clear");
  tone(byId("verdict"), found.length ? toneOf(found[0].kind) : phase ? "quiet" : "good");
  document.title = `${found.length ? `(${found.length}) ` : ""}${app.app || "Pools"}`;

  const total = (read) => sum(app.executors.map(read));
  text(byId("totals"), [
    `${whole(total((p) => p.counts.active))} busy`,
    `${whole(total((p) => p.counts.queued))} queued`,
    `${rate(total((p) => p.recent.completedPerSecond))} done/s`,
    `${rate(total((p) => p.recent.rejectedPerSecond))} rejected/s`,
  ].map(unbroken).join(" · "));

  const shown = found.slice(0, PROBLEMS_SHOWN);
  if (found.length > shown.length) shown.push({ key: "more", name: `${found.length - shown.length} more`, message: "They are first in the lists below." });
  const list = byId("problems");
  sync(list, shown, (p) => p.key, () => build("problem"), ({ parts }, p) => {
    text(p.list ? parts.link : parts.subject, p.name);
    (p.list ? parts.subject : parts.link).hidden = true;
    parts.link.onclick = () => reveal(p.list, p.name);
    text(parts.kind, p.kind ?? "");
    tone(parts.kind, toneOf(p.kind));
    text(parts.message, p.message);
  }, !inUse(list));
}

function showHeader() {
  text(byId("app"), app.app || "Pools");
  text(byId("where"), [app.version !== "(devel)" && app.version, app.host].filter(Boolean).join(" · "));
  const status = app.stopping || app.starting ? "OUT_OF_SERVICE" : health?.status;
  byId("health").hidden = !status;
  text(byId("health"), `health: ${status?.replaceAll("_", " ").toLowerCase()}`);
  tone(byId("health"), { UP: "good", DOWN: "bad" }[status] ?? "warn");
  byId("unlock").hidden = !app.hasToken;
  text(byId("token-state"), app.unlocked ? "Token accepted" : token() ? "Wrong token" : "Token");
  tone(byId("token-state"), app.unlocked ? "good" : token() && "bad");
}

function showFooter() {
  const file = app.configFile;
  showSettings(byId("app-settings"), app.application);
  text(byId("file"), file ? `Settings from ${file.path}${file.appliedAt ? `, applied ${new Date(file.appliedAt).toLocaleString()}` : ""}` : "");
  sync(byId("endpoints"), app.exposed.filter((name) => name !== "dashboard"), String, () => element("a"), (link, name) => {
    link.href = `${base}/${name}`;
    text(link, name);
  });
}

// Rows do not move under someone who is pointing at them or typing in them.
const inUse = (list) => list.matches(":hover, :focus-within");

// showList returns how many items pass the filters.
function showList(id, items, template, show) {
  const wanted = byId("filter").value.trim().toLowerCase();
  const passes = (item) => item.name.toLowerCase().includes(wanted) && (!byId("troubled").checked || severity(item) > 0);
  sync(byId(id), worstFirst(items), byName, () => card(template), (node, item) => {
    node.hidden = !passes(item);
    if (!node.hidden) show(node, item);
  }, !inUse(byId(id)));
  const passing = items.filter(passes).length;
  text(byId(`${template}-count`), passing < items.length ? `${passing} of ${items.length}` : items.length);
  return passing;
}

function render() {
  byId("main").hidden = false;
  showHeader();
  showFooter();
  showVerdict();
  byId("no-pools").hidden = showList("pools", app.executors, "pool", showPool) > 0;
  text(byId("no-pools"), app.executors.length ? "No pool matches." : "This app has no pools.");
  showList("commands", app.commands, "command", showCommand);
  byId("command-section").hidden = app.commands.length === 0;
  byId("filters").hidden = app.executors.length + app.commands.length < 8;
}

// unfoldFirst opens what someone who has just been paged should see.
function unfoldFirst() {
  const pools = worstFirst(app.executors);
  const troubled = pools.filter(severity);
  const busiest = [...pools].sort((a, b) => b.recent.completedPerSecond - a.recent.completedPerSecond);
  for (const pool of (troubled.length ? troubled : busiest).slice(0, pools.length <= 2 ? 2 : 1)) byId("pools").byKey.get(pool.name).open = true;
}

function showLink(error) {
  document.body.classList.toggle("stale", Boolean(error));
  byId("lost").hidden = !error;
  text(byId("link"), error ? "Offline" : "Live");
  tone(byId("link"), error ? "bad" : "good");
  if (!error) return;
  document.title = `(offline) ${app?.app || "Pools"}`;
  const age = app ? `These figures are from ${clock(receivedAt)}. ` : "";
  text(byId("lost-detail"), `${age}${app?.stopping ? "The app was stopping. " : ""}Retrying (${error.message}).`);
}

let asked = 0;
let answered = 0;

async function refresh() {
  const open = [...(byId("pools").byKey ?? [])].filter(([, node]) => node.open && !node.hidden);
  const turn = ++asked;
  const first = !app;
  let data, failure;
  try {
    const response = await request(`dashboard/data?${new URLSearchParams(open.map(([name]) => ["open", name]))}`);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    data = await response.json();
  } catch (error) {
    failure = error;
  }
  if (turn < answered) return; // a later request has overtaken this one
  answered = turn;
  showLink(failure);
  if (failure) return;
  [app, receivedAt] = [data, Date.now()];
  render();
  if (first) {
    unfoldFirst();
    repeat(refreshHealth, 5000);
  }
}

let pending = 0;

function refreshSoon() {
  clearTimeout(pending);
  pending = setTimeout(refresh, 50);
}

// Health is asked for less often, because it runs the app's own checks.
async function refreshHealth() {
  if (!app.exposed.includes("health")) return;
  const answer = await request("health").then((response) => response.json()).catch(() => null);
  health = typeof answer?.status === "string" ? answer : null; // a proxy's error may be JSON too
}

async function repeat(action, interval) {
  try {
    if (!document.hidden || !app) await action();
  } finally {
    setTimeout(repeat, interval, action, interval);
  }
}

byId("filter").oninput = byId("troubled").onchange = render;
byId("token").oninput = refreshSoon;
byId("unlock").onsubmit = (event) => event.preventDefault();
document.onvisibilitychange = refreshSoon;
document.onkeydown = (event) => {
  if (event.key === "/" && !event.target.matches("input, select") && !byId("filters").hidden) {
    event.preventDefault();
    byId("filter").focus();
  }
};
repeat(refresh, 1000);
