// The page: it polls once a second, and updates its elements in place.

// With the origin, since a path that begins with two slashes would name a host.
const base = location.origin + location.pathname.replace(/\/dashboard\/*$/, "");
const PROBLEMS_SHOWN = 8;

let app = null; // the last data
let receivedAt = 0;
let offline = false;
let allProblems = false; // the user has asked for more than PROBLEMS_SHOWN
let health; // undefined until the first answer, and null if the last request for it failed

function request(path, { accept = "application/json", patience = 4000, ...options } = {}) {
  const headers = { Accept: accept, "X-Requested-With": "fetch" };
  if (/^[!-~]+$/.test(token())) headers.Authorization = `Bearer ${token()}`;
  return fetch(`${base}/${path}`, { ...options, headers, signal: AbortSignal.timeout(patience) });
}

// post changes a member, and returns it as it then is. With expected, nothing changes unless those
// settings still have those values. Its error may have:
//
//   needsToken  the token is missing or wrong
//   clashes     a setting is not as expected, and the page now has its value
//   phrase      the reason, as text that alternates with the names of settings
async function post(endpoint, name, body, expected) {
  // Browsers, proxies and routers rewrite such a name in a path, however it is escaped.
  const odd = /^\.+$|[/\\]/.test(name);
  const query = new URLSearchParams({ ...(odd && { name }), ...(expected && { expect: JSON.stringify(expected) }) });
  const path = `${endpoint}${odd ? "" : `/${encodeURIComponent(name)}`}?${query}`.replace(/\?$/, "");
  const response = await request(path, { method: "POST", body: JSON.stringify(body), patience: 30_000 }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  answered = ++asked; // a poll from before the change must not undo it on the page
  if (response?.ok && answer?.settings) {
    refreshSoon();
    return answer;
  }
  if (response?.status === 401) {
    await refresh(); // for tokenState
    throw Object.assign(new Error("no token"), { needsToken: true });
  }
  const clashes = Boolean(expected) && response?.status === 409;
  if (clashes) await refresh();
  // Anything but a refusal may be a proxy's answer, after the app has made the change.
  if (response?.status >= 400 && response.status < 500) {
    throw Object.assign(new Error(`Not applied: ${answer?.message ?? `HTTP ${response.status}`}`), { clashes, phrase: answer?.phrase });
  }
  if (answer?.error && answer.status === response.status) throw new Error(`Perhaps not applied: ${answer.message}`);
  throw new Error("The app did not answer. Check the settings to see whether the change was made.");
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
    if (component.status === "DOWN") add(name, "down", component.details?.error ?? `This health indicator is down. ${hiddenError()}`);
  }
  const file = app.configFile;
  if (file?.problem) add("Configuration file", "not applied", `${file.problem}\nThe last good settings are in force. ${hiddenError()}`);
  if (file?.needsRestart) add("Configuration file", "restart", `These changes need a restart: ${file.needsRestart.join(", ")}.`);
  if (file?.warnings) add("Configuration file", "warning", file.warnings.join("\n"));
  for (const kind of KINDS) {
    for (const member of worstFirst(app[kind.endpoint]).filter(severity)) {
      const worst = member.diagnosis.find((f) => toneOf(f.kind) === "bad") ?? member.diagnosis[0];
      add(member.name, worst.kind, sentences(member.diagnosis) + (kind.remedy?.(member) ?? ""), kind.list.parts.cards);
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

// doubt says why finding no problem does not mean that there is none.
function doubt() {
  if (offline) return "Not known: the app does not answer";
  if (health) return "";
  return health === null ? "No problem found, but health is not known" : "Checking health…";
}

function showVerdict() {
  const found = problems();
  const phase = app.stopping ? "The app is stopping" : app.starting ? "The app is starting" : "";
  const trouble = found.length ? `${plural(found.length, "problem")} ${found.length === 1 ? "needs" : "need"} attention` : "";
  text(byId("headline"), [phase, trouble].filter(Boolean).join(": ") || doubt() || "All clear");
  tone(byId("verdict"), found.length ? toneOf(found[0].kind) : phase || doubt() ? "quiet" : "good");
  document.title = `${offline ? "(offline) " : found.length ? `(${found.length}) ` : ""}${app.app || "Pools"}`;

  const total = (read) => sum(app.executors.map(read));
  text(byId("totals"), [
    `${whole(total((p) => p.counts.active))} busy`,
    `${whole(total((p) => p.counts.queued))} queued`,
    `${rate(total((p) => p.recent.completedPerSecond))} done/s`,
    `${rate(total((p) => p.recent.rejectedPerSecond))} rejected/s`,
  ].map(unbroken).join(" · "));

  const shown = allProblems ? found : found.slice(0, PROBLEMS_SHOWN);
  byId("more-problems").hidden = found.length <= PROBLEMS_SHOWN;
  text(byId("more-problems"), allProblems ? "Show fewer" : `Show the other ${whole(found.length - shown.length)}`);
  const list = byId("problems");
  sync(list, shown, (p) => p.key, () => build("problem"), ({ parts }, p) => {
    text(p.list ? parts.link : parts.subject, p.name);
    (p.list ? parts.subject : parts.link).hidden = true;
    parts.link.onclick = () => reveal(p.list, p.name);
    text(parts.kind, p.kind);
    tone(parts.kind, toneOf(p.kind));
    quotable(parts.message, p.message);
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
  text(byId("token-state"), { accepted: "Token accepted", wrong: "Wrong token" }[tokenState()] ?? "Token");
  tone(byId("token-state"), { accepted: "good", wrong: "bad" }[tokenState()]);
}

function showFooter() {
  const file = app.configFile;
  showSettings(byId("app-settings"), app.application);
  const applied = file?.appliedAt ? `, applied ${new Date(file.appliedAt).toLocaleString()}` : "";
  const warnings = file?.warnings ? ` with ${plural(file.warnings.length, "warning")}:\n${file.warnings.join("\n")}` : "";
  text(byId("file"), file ? `Settings from ${file.path}${applied}${warnings}` : "");
  sync(byId("endpoints"), app.exposed.filter((name) => name !== "dashboard"), String, () => element("a"), (link, name) => {
    link.href = `${base}/${name}`;
    link.onclick = name === "threaddump" ? openDump : null;
    text(link, name);
  });
}

// showList hides the list of a kind that has no members, unless it can say so.
function showList(kind) {
  const { cards, count, empty } = kind.list.parts;
  const members = app[kind.endpoint];
  const wanted = byId("filter").value.trim().toLowerCase();
  const passes = (member) => member.name.toLowerCase().includes(wanted) && (!byId("troubled").checked || severity(member) > 0);
  sync(cards, worstFirst(members), byName, () => newCard(kind), (card, member) => {
    card.hidden = !passes(member) && !card.matches(":focus-within"); // whoever has just fixed it is still there
    if (!card.hidden) showCard(kind, card, member);
  }, !inUse(cards));
  const passing = [...cards.children].filter((card) => !card.hidden).length;
  text(count, passing < members.length ? `${passing} of ${members.length}` : members.length);
  kind.list.hidden = !empty && members.length === 0;
  if (!empty) return;
  empty.hidden = passing > 0;
  text(empty, members.length ? `No ${kind.noun} matches.` : `This app has no ${kind.noun}s.`);
}

function render() {
  byId("main").hidden = false;
  keepingFocus(() => {
    showHeader();
    showFooter();
    showVerdict();
    KINDS.forEach(showList);
    const filtering = byId("filter").value || byId("troubled").checked || byId("filters").matches(":focus-within");
    byId("filters").hidden = !filtering && sum(KINDS.map((kind) => app[kind.endpoint].length)) < 8;
  });
}

// unfoldFirst opens what someone who has just been paged should see.
function unfoldFirst() {
  const troubled = problems().filter((p) => p.list);
  const busiest = [...app.executors].sort((a, b) => b.recent.completedPerSecond - a.recent.completedPerSecond);
  const shown = troubled.length ? troubled : busiest.map(({ name }) => ({ name, list: byId("pools") }));
  for (const { name, list } of shown.slice(0, app.executors.length <= 2 ? 2 : 1)) list.byKey.get(name).open = true;
}

function showLink(error) {
  offline = Boolean(error);
  document.body.classList.toggle("stale", offline);
  byId("lost").hidden = !error;
  text(byId("link"), error ? "Offline" : "Live");
  tone(byId("link"), error ? "bad" : "good");
  if (!error) return;
  if (app) showVerdict();
  const age = app ? `These figures are from ${clock(receivedAt)}. ` : "";
  text(byId("lost-detail"), `${age}${app?.stopping ? "The app was stopping. " : ""}Retrying (${error.message}).`);
}

let asked = 0;
let answered = 0;

async function refresh() {
  const open = KINDS.flatMap((kind) => [...(kind.list.parts.cards.byKey ?? [])]).filter(([, node]) => node.open && !node.hidden);
  const turn = ++asked;
  const sent = token();
  const query = new URLSearchParams([["tasks", tasksWanted], ...open.map(([name]) => ["open", name])]);
  let data, failure;
  try {
    const response = await request(`dashboard/data?${query}`);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    data = await response.json();
  } catch (error) {
    failure = error;
  }
  if (turn < answered) return; // a later request has overtaken this one
  answered = turn;
  showLink(failure);
  if (failure) return;
  const before = app;
  [app, receivedAt, tokenSent] = [data, Date.now(), sent];
  const restarted = app.run !== before?.run;
  if (restarted) health = undefined;
  render();
  if (!before) {
    unfoldFirst();
    repeat(refreshHealth, 5000);
  } else if (restarted || app.unlocked !== before.unlocked) {
    refreshHealth();
  }
}

let pending = 0;

function refreshSoon() {
  clearTimeout(pending);
  pending = setTimeout(refresh, 50);
}

// Health is asked for less often, because it runs the app's own checks.
async function refreshHealth() {
  const answer = await request("dashboard/health").then((response) => response.json()).catch(() => null);
  health = typeof answer?.status === "string" ? answer : null; // a proxy's error may be JSON too
  render();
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
byId("more-problems").onclick = () => {
  allProblems = !allProblems;
  render();
};
byId("token").oninput = refreshSoon;
byId("unlock").onsubmit = (event) => event.preventDefault();
document.onvisibilitychange = refreshSoon;
document.onkeydown = (event) => {
  if (event.key === "/" && !event.target.matches("input, select") && !byId("filters").hidden && !byId("dump").open) {
    event.preventDefault();
    byId("filter").focus();
  }
};
onhashchange = () => {
  takeTokenFromLink();
  refreshSoon();
};
takeTokenFromLink();
repeat(refresh, 1000);
