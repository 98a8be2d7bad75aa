// Batchers. cards.js says what a kind has.

// The rows of a body's tables, as [field, words, tone].
const ROWS = {
  items: [["flushed", "flushed", "good"], ["failed", "failed", "bad"], ["saved", "failed, but saved", "warn"], ["waited", "waited for room", "warn"]],
  batches: [["flushed", "flushed", "good"], ["failed", "failed", "bad"], ["retries", "retries", "warn"], ["full", "were full", "quiet"]],
};

const labels = (batcher) => batcher.diagnosis.map((f) => [f.kind, toneOf(f.kind)]);

function showSummary(parts, batcher) {
  const { pending, settings, recent } = batcher;
  const { meanSize } = recent.batches;
  text(parts.pending, `${whole(pending)} of ${whole(settings.capacity)}`);
  fill(parts.pendingBar, pending, settings.capacity, has(batcher, "saturated") ? "warn" : "accent");
  text(parts.size, meanSize ? `${rate(meanSize)} of ${whole(settings.size)}` : "no batches");
  fill(parts.sizeBar, meanSize, settings.size, "accent");
  text(parts.itemRate, rate(recent.items.flushed / recent.windowSeconds));
  text(parts.batchRate, rate(recent.batches.flushed / recent.windowSeconds));
  text(parts.retries, threeDigits(batcher.batches.retries));
  tone(parts.retries, has(batcher, "retrying") && "warn");
  text(parts.failed, threeDigits(batcher.batches.failed));
  tone(parts.failed, has(batcher, "failing") && "bad");
}

function showBody({ parts }, batcher) {
  const { recent } = batcher;
  for (const heading of [parts.itemWindow, parts.batchWindow]) text(heading, `Last ${Math.round(recent.windowSeconds)} s`);
  for (const [group, fields] of Object.entries(ROWS)) {
    rows(parts[group], fields.map(([field, label, toneName]) => ({
      cells: [label, whole(recent[group][field]), whole(batcher[group][field])],
      tone: recent[group][field] > 0 && toneName,
    })));
  }
}

KINDS.push({
  ...described, labels, showSummary, showBody,
  title: "Batchers",
  stats: { itemRate: "Items/s", batchRate: "Batches/s", retries: "Retries", failed: "Failed" },
  mainFields: {},
});
