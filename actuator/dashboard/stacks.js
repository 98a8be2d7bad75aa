// Stacks: those of stuck tasks, and the thread dump.

let stacksWanted = 0; // for each pool; 0 leaves it to the app

const whyUntrusted = (what) => (app.hasToken
  ? `Enter the token at the top of the page to see ${what}.`
  : `To see ${what}, the actuator needs a token, a loopback Addr, or threaddump in Expose.`);

// copy uses execCommand because the clipboard's newer API is missing on plain HTTP.
function copy(node) {
  getSelection().selectAllChildren(node);
  document.execCommand("copy");
}

function newTask() {
  const task = build("task");
  task.parts.copy.onclick = () => copy(task.parts.stack);
  return task;
}

function showTasks({ tasks, moreTasks }, finding) {
  const listed = finding.tasks ?? [];
  sync(tasks, listed, (task) => task.worker, newTask, ({ parts }, task) => {
    text(parts.title, `Stack of ${task.worker}, running for ${span(task.runningSeconds)}`);
    quotable(parts.stack, task.stack ?? (app.trusted ? "The task ended before its stack was read." : whyUntrusted("stacks")));
    parts.copy.hidden = !task.stack;
  }, !inUse(tasks));
  moreTasks.hidden = !finding.moreTasks;
  text(moreTasks, `Show more of the other ${whole(finding.moreTasks ?? 0)}`);
  moreTasks.onclick = () => {
    stacksWanted = 2 * listed.length;
    refreshSoon();
  };
}

const DUMP_SHOWN = 1_000_000; // bytes; a browser takes minutes to lay out the largest dump

let dumpsAsked = 0;

// openDump stands in for following the link, since a link cannot send the token.
async function openDump(event) {
  event.preventDefault();
  const turn = ++dumpsAsked;
  const [note, save, stacks] = [byId("dump-note"), byId("dump-save"), byId("dump-text")];
  const show = (message, blob, start = "") => {
    if (turn !== dumpsAsked) return;
    text(note, message);
    text(stacks, start);
    URL.revokeObjectURL(save.href);
    if (blob) save.href = URL.createObjectURL(blob);
    save.hidden = stacks.hidden = byId("dump-copy").hidden = !blob;
  };
  show("Reading the stacks…");
  byId("dump").showModal();
  try {
    const response = await request("threaddump", { accept: "text/plain", patience: 60_000 });
    if ([401, 403].includes(response.status)) return show(whyUntrusted("stacks"));
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const blob = await response.blob();
    show(blob.size > DUMP_SHOWN ? "This is only the start of a long dump. Save it to get the rest." : "", blob, await blob.slice(0, DUMP_SHOWN).text());
  } catch (error) {
    show(`The app did not send the dump (${error.message}).`);
  }
}

byId("dump-copy").onclick = () => copy(byId("dump-text"));
byId("dump-close").onclick = () => byId("dump").close();
