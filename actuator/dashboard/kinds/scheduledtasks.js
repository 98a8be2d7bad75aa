// Scheduled jobs. cards.js says what a kind has.

const RESULTS = { STARTED: "running", SUCCESS: "succeeded", ERROR: "failed" };

// Times are in the browser's zone.
const dated = (time) => (time ? new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" }) : "none");

function timing(job) {
  if (job.timing === "cron") return [job.expression, job.settings.zone].filter(Boolean).join(" · ");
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

const runNow = {
  label: () => "Run now",
  request: () => ({ runNow: true }),
  status: (before, now, at) => [`A run was submitted at ${at}.`, "good"],
  refusalEnded: (then, now) => now.counts.runs !== then.counts.runs, // it may be about a run in progress
};

function showBody({ parts }, job) {
  const { running, last, lastSuccess } = job.fleet ?? {};
  rows(parts.times, [
    ["last began", dated(job.lastExecution?.time)],
    ["last success", dated(job.lastSuccess)],
    ["next", dated(job.nextExecution?.time)],
    running && ["fleet: running", `in ${running.process}, since ${brief(running.began)}`],
    last && ["fleet: last run", `${last.exception ? "failed" : "succeeded"} in ${last.process}, ${brief(last.began)}`],
    job.fleet && ["fleet: last success", dated(lastSuccess)],
  ].filter(Boolean).map((cells) => ({ cells })));
}

KINDS.push({
  ...described, labels, showSummary, showBody,
  title: "Jobs",
  stats: { runs: "Runs", failed: "Failed", skipped: "Skipped", took: "Took" },
  buttons: { pause: pauseSetting, runNow },
  mainFields: { timeout: "Timeout" },
  fields: described.fields.filter((field) => field.name !== "paused"), // it has a button
});
