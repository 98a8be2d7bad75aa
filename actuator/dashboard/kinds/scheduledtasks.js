// Scheduled jobs. cards.js says what a kind has.

const RESULTS = { STARTED: "running", SUCCESS: "succeeded", ERROR: "failed" };

// Times are in the browser's zone. In a row, one that is not today has its date.
const dated = (time) => (time ? new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" }) : "none");
function brief(time) {
  const at = new Date(time);
  if (at.toDateString() === new Date().toDateString()) return clock(at);
  const year = at.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return at.toLocaleString("en-GB", { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
}

function timing(job) {
  if (job.timing === "cron") return job.expression;
  const interval = job.settings[job.timing].replace(/(?<=[hm])(0m)?0s$/, ""); // 1h, not 1h0m0s
  return job.timing === "fixedRate" ? `every ${interval}` : `${interval} between runs`;
}

const labels = (job) => [
  [timing(job), "quiet"],
  job.settings.oncePerFleet && ["once per fleet", "quiet"],
  job.settings.paused && ["paused", "warn"],
  ...job.diagnosis.map((f) => [f.kind, toneOf(f.kind)]),
].filter(Boolean);

function showSummary(parts, job) {
  const { lastExecution: last, nextExecution: next, counts } = job;
  text(parts.last, last ? `${RESULTS[last.status]}, ${brief(last.time)}` : "none yet");
  tone(parts.last, last?.status === "ERROR" && "bad");
  text(parts.next, next ? brief(next.time) : { PAUSED: "paused", STOPPED: "stopped", NOT_STARTED: "not started" }[job.state] ?? "none");
  text(parts.runs, whole(counts.runs));
  text(parts.failed, whole(counts.failed));
  tone(parts.failed, has(job, "failing") && "bad");
  text(parts.skipped, whole(counts.skipped));
  tone(parts.skipped, has(job, "skipping") && "warn");
  text(parts.took, last?.seconds === undefined ? "–" : span(last.seconds));
}

// A body's `status` returns the message under its buttons. It is asked again at each poll,
// so that a message goes once it is no longer true.
function showButtons(body) {
  const { parts, member: job } = body;
  const readOnly = Boolean(whyReadOnly(described.endpoint));
  text(parts.pause, job.settings.paused ? "Resume" : "Pause");
  parts.pause.disabled = parts.runNow.disabled = readOnly;
  for (const button of [parts.pause, parts.runNow]) button.setAttribute("aria-disabled", body.sending);
  const [message = "", toneName] = readOnly || body.run !== app.run ? [] : body.status(job);
  text(parts.outcome, message);
  tone(parts.outcome, toneName);
  parts.needsToken.hidden = !message || body.status !== tokenStatus;
  if (parts.buttonToken.value !== byId("token").value) parts.buttonToken.value = byId("token").value;
}

const tokenStatus = () => ({
  accepted: ["The token is accepted: press the button again.", "good"],
  wrong: ["The token is wrong.", "bad"],
})[tokenState()] ?? ["Enter the token, and press the button again.", "bad"];

// press sends what a button asks for. done makes the status from the job as it was before.
async function press(event, body, request, done) {
  if (body.sending || event.detail > 1) return; // the rest of a double click
  const before = body.member;
  Object.assign(body, { sending: true, run: app.run, status: () => ["Sending…"] });
  showButtons(body);
  try {
    body.member = await post(described.endpoint, before.name, request);
    body.status = done(before, clock(Date.now()));
  } catch (error) {
    const { runs } = body.member.counts; // a refusal may be about a run in progress
    body.status = error.needsToken ? tokenStatus : (job) => (job.counts.runs === runs ? [error.message, "bad"] : []);
  }
  body.sending = false;
  showButtons(body);
  if (body.status === tokenStatus) body.parts.buttonToken.focus();
}

const pausedStatus = (before, at) => (job) =>
  (job.settings.paused === before.settings.paused ? [] : [`${job.settings.paused ? "Paused" : "Resumed"} at ${at}, in this process and until it restarts.`, "good"]);
const runStatus = (_, at) => () => [`A run was submitted at ${at}.`, "good"];

function prepareBody(body) {
  const { pause, runNow, buttonToken } = body.parts;
  Object.assign(body, { sending: false, status: () => [] });
  pause.onclick = (event) => press(event, body, { paused: !body.member.settings.paused }, pausedStatus);
  runNow.onclick = (event) => press(event, body, { runNow: true }, runStatus);
  buttonToken.oninput = () => {
    byId("token").value = buttonToken.value;
    refreshSoon();
  };
}

function showBody(body, job) {
  showButtons(body);
  rows(body.parts.times, [
    { cells: ["last began", dated(job.lastExecution?.time)] },
    { cells: ["last success", dated(job.lastSuccess)] },
    { cells: ["next", dated(job.nextExecution?.time)] },
  ]);
  const error = job.lastExecution?.exception;
  quotable(body.parts.error, !error ? "" : error.message ?? (hiddenError() || error.type));
}

KINDS.push({
  ...described, labels, showSummary, showBody, prepareBody,
  title: "Jobs",
  stats: { runs: "Runs", failed: "Failed", skipped: "Skipped", took: "Took" },
  mainFields: { timeout: "Timeout" },
  fields: described.fields.filter((field) => field.name !== "paused"), // it has a button
});
