// The page: it polls once a second, and updates its elements in place.

// With the origin, since a path that begins with two slashes would name a host.
const base = location.origin + location.pathname.replace(/\/dashboard\/*$/, "");
const PROBLEMS_SHOWN = 8;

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

// problems has one entry for each thing that is wrong, with its main reason.
function problems() {
  const found = [];
  const add = (name, kind, message, list) => found.push({ key: `${list?.id ?? kind}:${name}`, name, kind, message, list });
  for (const [name, component] of Object.entries(health?.components ?? {})) {
    if (component.status === "DOWN") add(name, "down", component.details?.error ?? "This health indicator is down.");
  }
  const file = app.configFile;
  if (file?.problem) add("Configuration file", "not applied", `${file.problem}\nThe last good settings are in force.`);
  if (file?.needsRestart) add("Configuration file", "restart", `These changes need a restart: ${file.needsRestart.join(", ")}.`);
  for (const kind of KINDS) {
    for (const member of worstFirst(app[kind.endpoint]).filter(severity)) {
      const message = member.diagnosis.map((f) => f.message).join(" ") + (kind.remedy?.(member) ?? "");
      add(member.name, member.diagnosis[0].kind, message, kind.list.parts.cards);
    }
  }
  return found.sort((a, b) => (toneOf(b.kind) === "bad") - (toneOf(a.kind) === "bad"));
}

function reveal(list, name) {
  const node = list.byKey.get(name);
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

// showList hides the list of a kind that has no members, unless it can say so.
function showList(kind) {
  const { cards, count, empty } = kind.list.parts;
  const members = app[kind.endpoint];
  const wanted = byId("filter").value.trim().toLowerCase();
  const passes = (member) => member.name.toLowerCase().includes(wanted) && (!byId("troubled").checked || severity(member) > 0);
  sync(cards, worstFirst(members), byName, () => newCard(kind), (card, member) => {
    card.hidden = !passes(member);
    if (!card.hidden) showCard(kind, card, member);
  }, !inUse(cards));
  const passing = members.filter(passes).length;
  text(count, passing < members.length ? `${passing} of ${members.length}` : members.length);
  kind.list.hidden = !empty && members.length === 0;
  if (!empty) return;
  empty.hidden = passing > 0;
  text(empty, members.length ? `No ${kind.noun} matches.` : `This app has no ${kind.noun}s.`);
}

function render() {
  byId("main").hidden = false;
  showHeader();
  showFooter();
  showVerdict();
  KINDS.forEach(showList);
  byId("filters").hidden = sum(KINDS.map((kind) => app[kind.endpoint].length)) < 8;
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
  const open = KINDS.flatMap((kind) => [...(kind.list.parts.cards.byKey ?? [])]).filter(([, node]) => node.open && !node.hidden);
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

for (const kind of KINDS) kind.list = byId("lists").appendChild(newList(kind));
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
