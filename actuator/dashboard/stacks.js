// Stacks: those of stuck tasks, and the thread dump. Reading any pauses the app, so the
// page does it only when asked.

let tasksWanted = 0; // for each pool; 0 leaves it to the app

// copyButton has a button copy a node's text, and say so. It uses execCommand because
// the clipboard's newer API is missing on plain HTTP.
function copyButton(button, node) {
  const label = button.textContent;
  let restore = 0;
  button.setAttribute("aria-live", "polite");
  button.onclick = () => {
    getSelection().selectAllChildren(node);
    text(button, document.execCommand("copy") ? "Copied" : "Selected, but not copied");
    clearTimeout(restore);
    restore = setTimeout(text, 3000, button, label);
  };
}

async function readStack(node) {
  const turn = (node.turn = {});
  const show = (stack, note) => {
    if (turn !== node.turn) return;
    text(node.parts.stack, stack);
    text(node.parts.note, note);
    node.parts.stack.hidden = node.parts.copy.hidden = !stack;
  };
  try {
    const response = await request(`dashboard/stack?goroutine=${node.task.goroutine}`, { patience: 60_000 });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const { stack } = await response.json();
    show(stack, stack ? `Read at ${clock(Date.now())}.` : "The task ended before its stack was read.");
  } catch (error) {
    show("", `The app did not send the stack (${error.message}).`);
  }
}

// showTask reads the stack once each time that the task is unfolded. node.turn is set
// from then on, and stands for the latest request.
function showTask(node, task) {
  const { title, stack, note, copy, again } = node.parts;
  if (task.runningSeconds < node.task?.runningSeconds) node.open = false; // the worker has another task
  node.task = task;
  text(title, `Stack of ${task.worker}, running for ${span(task.runningSeconds)}`);
  again.hidden = !app.unlocked;
  if (node.open && app.unlocked) {
    if (!node.turn) readStack(node);
    return;
  }
  node.turn = null;
  stack.hidden = copy.hidden = true;
  text(stack, "");
  text(note, app.unlocked ? "Reading the stack…" : whyLocked("the stack"));
}

function newTask() {
  const node = build("task");
  copyButton(node.parts.copy, node.parts.stack);
  node.parts.again.onclick = () => readStack(node);
  node.ontoggle = () => showTask(node, node.task);
  return node;
}

function showTasks({ tasks, moreTasks }, finding) {
  const listed = finding.tasks ?? [];
  sync(tasks, listed, (task) => task.goroutine, newTask, showTask, !inUse(tasks));
  moreTasks.hidden = !finding.moreTasks;
  text(moreTasks, `Show more of the other ${whole(finding.moreTasks ?? 0)}`);
  moreTasks.onclick = () => {
    tasksWanted = 2 * listed.length;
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
    if ([401, 403].includes(response.status)) return show(whyLocked("stacks"));
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const blob = await response.blob();
    show(blob.size > DUMP_SHOWN ? "This is only the start of a long dump. Save it to get the rest." : "", blob, await blob.slice(0, DUMP_SHOWN).text());
  } catch (error) {
    show(`The app did not send the dump (${error.message}).`);
  }
}

copyButton(byId("dump-copy"), byId("dump-text"));
byId("dump-close").onclick = () => byId("dump").close();
