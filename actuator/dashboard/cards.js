// The cards. Each shows one member of a kind, such as a pool, as a row that
// unfolds into a body.
//
// A kind has two files in kinds/. Its template, whose id is its noun, fills the
// slots of the templates "list", "card" and "body". Its script gets `described`
// from the app, with its endpoint, noun, counters and the fields of its live
// settings, and adds that to KINDS along with:
//
//   title        the heading of its list
//   stats        the figures at the right of a row, as {part: label}
//   mainFields   the fields that the form shows first, as {name: label}; the others are under "More settings"
//   labels       (member) => the chips beside its name, as [text, tone]
//   showSummary  (parts, member) updates a row
//   showBody     (body, member) updates a body
//
// and, if it needs them:
//
//   buttons      see buttons.js
//   prepareBody  (body) completes a new body
//   remedy       (member) => a sentence to follow its findings at the top of the page
//   toForm       (settings) => the values of the fields that its template adds to the form
//   standsFor    the settings behind each of those fields, as {name: paths}
//   fromForm     (edited values, all shown values, member) => the body of the POST
const KINDS = [];

const UNBOUNDED = -1;

// The value with which each of these settings sets no limit.
const NO_LIMIT = { queueCapacity: UNBOUNDED, maxQueueWait: "0s", taskTimeout: "0s", keyQueueCapacity: 0, rate: 0, maxAckPending: UNBOUNDED };

// A key with no limit of its own still has only its share of the queue.
const noLimit = (name) => (name === "keyQueueCapacity" ? "a share" : "no limit");

const toneOf = (kind) => (["ceiling", "saturated", "backlog", "hot-key", "retrying", "deferred", "skipping", "forced", "paused", "waiting", "dead-letters", "unknown", "restart", "warning"].includes(kind) ? "warn" : "bad");
const severity = (item) => Math.max(0, ...item.diagnosis.map((f) => (toneOf(f.kind) === "bad" ? 2 : 1)));
const worstFirst = (items) => [...items].sort((a, b) => severity(b) - severity(a));
const has = (item, ...kinds) => item.diagnosis.some((f) => kinds.includes(f.kind));
const words = (name) => name.replace(/\.|(?=[A-Z])/g, " ").toLowerCase();
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

// sentences are what some findings say. Several may quote one error, and the first is enough.
function sentences(findings) {
  const causes = new Set();
  const once = (cause) => (causes.has(cause) ? "" : causes.add(cause) && cause);
  const said = findings.flatMap((f) => [f.message.replace(/ The commonest error is “.*$/s, once), f.advice]);
  return [...said, findings.some((f) => f.needsToken) && hiddenError()].filter(Boolean).join(" ");
}

function showErrors({ errorsPart, errors, noErrors }, { recentErrorCount, recentErrors = [] }) {
  errorsPart.hidden = recentErrorCount === 0;
  errors.hidden = recentErrors.length === 0;
  text(noErrors, app.unlocked ? "" : whyLocked(recentErrorCount === 1 ? "the error" : "the errors"));
  sync(errors, recentErrors, (e) => e.message, () => build("error"), ({ parts }, e) => {
    text(parts.message, e.message);
    const when = e.count === 1 ? `once, at ${brief(e.last)}` : `${whole(e.count)} times, from ${brief(e.first)} to ${brief(e.last)}`;
    quotable(parts.about, e.key ? `${when} · key ${e.key}` : when);
  }, !inUse(errors));
}

function showFindings(parent, findings) {
  sync(parent, findings, (f) => f.kind, () => build("finding"), (node, f) => {
    tone(node, toneOf(f.kind));
    text(node.parts.kind, f.kind);
    quotable(node.parts.message, [f.message, f.advice].filter(Boolean).join(" "));
    showTasks(node.parts, f);
  });
}

// flat returns [path, value] for each setting, with paths such as "breaker.window".
const flat = (settings) => Object.entries(settings).flatMap(([name, value]) =>
  typeof value === "object" ? Object.entries(value).map(([inner, v]) => [`${name}.${inner}`, v]) : [[name, value]]);

function showSettings(tbody, item) {
  rows(tbody, flat(item.settings).map(([path, value]) => {
    const { source, detail } = item.origins[path];
    const from = source === "actuator" ? `actuator, ${clock(detail)}` : detail?.replace(/^.*[/\\]/, "") ?? source;
    const shown = value === NO_LIMIT[path] ? noLimit(path) : value === "" ? "none" : path === "rate" ? rateSetting(value) : value;
    return { cells: [words(path), shown, from], tone: ["code", "broker"].includes(source) ? "" : "accent", hint: detail && `${source}: ${detail}` };
  }));
}

// settingField returns the labelled field for a setting.
function settingField({ name, type, words: choices }, label) {
  const options = type === "boolean" ? ["false", "true"] : type === "text" && choices;
  const field = element(options ? "select" : "input");
  if (options) field.append(...options.map((option) => new Option(option)));
  else Object.assign(field, { type: type === "number" ? "number" : "text", required: type !== "text", autocapitalize: "off", spellcheck: false });
  if (type === "number") field.min = choices?.includes("unbounded") ? UNBOUNDED : 0;
  field.name = name;
  field.dataset.type = type;
  if (type === "rate") field.title = "Starts a second, as in 50, 50/s or 100/m";
  const node = element("label");
  node.append(`${label} `, name in NO_LIMIT ? `(${NO_LIMIT[name]}: ${noLimit(name)}) ` : "", field);
  return node;
}

function newCard(kind) {
  const card = build("card", kind.noun);
  for (const [part, label] of Object.entries(kind.stats)) {
    const stat = card.parts.stats.appendChild(build("stat"));
    text(stat.parts.label, label);
    card.parts[part] = stat.parts.figure;
  }
  card.ontoggle = () => card.open && refreshSoon();
  return card;
}

// formValues has the value of each field and, for the editor, the settings by path and the app's warnings about them.
function formValues(kind, member) {
  const settings = Object.fromEntries(flat(member.settings));
  return { ...settings, ...kind.toForm?.(member.settings), settings, warnings: member.warnings ?? [] };
}

function newBody(kind, name) {
  const body = build("body", kind.noun);
  const { form, actions, more, moreFields } = body.parts;
  for (const field of kind.fields) {
    if (field.name in kind.mainFields) actions.before(settingField(field, kind.mainFields[field.name]));
    else moreFields.append(settingField(field, words(field.name).replace(/^./, (first) => first.toUpperCase())));
  }
  more.hidden = !moreFields.firstChild;
  more.addEventListener("invalid", () => (more.open = true), true); // the browser cannot point at a folded field
  form.hidden = kind.fields.length === 0;
  body.editor = editor(body.parts, kind.standsFor ?? {}, async (changes, shown, expected) =>
    formValues(kind, await post(kind.endpoint, name, kind.fromForm?.(changes, shown, body.member) ?? changes, expected)));
  body.showButtons = buttonRow(kind, body);
  form.setAttribute("aria-label", `Settings of ${kind.noun} ${name}`);
  kind.prepareBody?.(body);
  return body;
}

// showCard builds the body when the card is open and the app has sent its details.
function showCard(kind, card, member) {
  card.dataset.severity = severity(member);
  text(card.parts.name, member.name);
  chips(card.parts.chips, kind.labels(member));
  kind.showSummary(card.parts, member);
  if (!card.open || !member.origins) return;

  const body = (card.body ??= card.appendChild(newBody(kind, member.name)));
  showFindings(body.parts.findings, member.diagnosis);
  showSettings(body.parts.settings, member);
  showErrors(body.parts, member);
  body.member = member;
  body.showButtons();
  body.editor.show(formValues(kind, member), whyReadOnly(kind.endpoint), app.run);
  kind.showBody(body, member);
}

// newList returns a kind's part of the page: a heading, and its cards.
function newList(kind) {
  const list = build("list", kind.noun);
  text(list.parts.title, kind.title);
  list.parts.cards.id = `${kind.noun}s`;
  list.parts.count.id = `${kind.noun}-count`;
  return list;
}
