// Feeds. cards.js says what a kind has.

// The rows of a body's table, as [field, words, tone].
const ROWS = [
  ["acked", "acked", "good"], ["retried", "failed, to be retried", "warn"], ["returned", "given back", "quiet"],
  ["poisoned", "poisoned", "bad"], ["exhausted", "failed for the last time", "bad"],
];

function labels(feed) {
  const found = feed.diagnosis.map((f) => [f.kind, toneOf(f.kind)]);
  const { partitions } = feed.settings;
  return [...(found.length ? found : [["running", "good"]]), ...(partitions ? [[plural(partitions, "partition"), "quiet"]] : [])];
}

function showSummary(parts, feed) {
  const { windowSeconds, messages } = feed.recent;
  const failed = messages.retried + messages.poisoned + messages.exhausted;
  text(parts.backlog, whole(feed.backlog));
  text(parts.pending, whole(feed.pending));
  text(parts.acked, rate(messages.acked / windowSeconds));
  text(parts.failed, rate(failed / windowSeconds));
  tone(parts.failed, has(feed, "failing") && "bad");
  text(parts.held, whole(feed.held));
  text(parts.dead, has(feed, "unknown") ? "?" : threeDigits(feed.deadLetters));
  tone(parts.dead, feed.deadLetters > 0 && "warn");
}

const REREAD_LETTERS_AFTER = 30_000;

// showLetters asks for them only when their count has changed, or now and then, since the broker sends each whole.
async function showLetters(body, feed) {
  const { lettersPart, letters, noLetters } = body.parts;
  const show = (some, note) => {
    letters.hidden = some.length === 0;
    text(noLetters, note);
    sync(letters, some, byIndex, () => build("error"), ({ parts }, l) => {
      text(parts.message, l.error);
      text(parts.about, `${l.subject} · message ${l.sequence} · ${l.deliveries === 1 ? "1 delivery" : `${whole(l.deliveries)} deliveries`} · ${brief(l.stored)}`);
    });
  };
  lettersPart.hidden = feed.deadLetters === 0;
  if (lettersPart.hidden || !app.unlocked) {
    body.reading = null;
    return show([], app.unlocked ? "" : whyLocked("the dead letters"));
  }
  const last = body.reading;
  if (last && (!last.endedAt || (last.count === feed.deadLetters && Date.now() - last.endedAt < REREAD_LETTERS_AFTER))) return;
  const reading = (body.reading = { count: feed.deadLetters });
  const answer = await request(`dashboard/letters?${new URLSearchParams({ feed: feed.name })}`, { patience: 10_000 })
    .then((response) => response.json()).catch((error) => error);
  if (reading !== body.reading) return;
  reading.endedAt = Date.now();
  show(answer.letters ?? [], answer.letters ? "" : `They could not be read (${answer.message}).`);
}

function describeReplay(replay) {
  if (!replay) return "None yet.";
  const counts = `${whole(replay.succeeded)} succeeded, and ${whole(replay.failed)} failed again.`;
  return [replay.running ? `Under way: ${counts}` : counts, replay.error].filter(Boolean).join("\n");
}

function showBody(body, feed) {
  const { parts } = body;
  const { recent } = feed;
  text(parts.window, `Last ${Math.round(recent.windowSeconds)} s`);
  rows(parts.messages, ROWS.map(([field, label, toneName]) => ({
    cells: [label, whole(recent.messages[field]), whole(feed.messages[field])],
    tone: recent.messages[field] > 0 && toneName,
  })));
  quotable(parts.lastReplay, describeReplay(feed.replay));
  showLetters(body, feed);
}

KINDS.push({
  ...described, labels, showSummary, showBody,
  title: "Feeds",
  stats: { acked: "Acked/s", failed: "Failed/s", held: "Held", dead: "Dead letters" },
  mainFields: {},
  buttons: {
    pause: pauseButton((feed) => feed.paused, "A pause is for the whole fleet, and lasts through restarts."),
    replay: {
      label: () => "Replay",
      request: () => ({ replay: true }),
      status: (before, now, at) => [`A replay began at ${at}.`, "good"],
      note: "Replay runs the handler on each dead letter.",
      disabled: (feed) => feed.deadLetters === 0 && !has(feed, "unknown"),
    },
  },
});
