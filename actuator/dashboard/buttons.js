// The buttons in a card's body, each of which sends one POST. A kind lists them in `buttons`, as {part: button} with:
//
//   label     (member) => its text
//   request   (member) => the body of its POST
//   status    (member before, member now, time of day) => [message, tone] for under the buttons, or [] once that is no longer true
//
// and, if it needs them:
//
//   note          a sentence that is always beside it
//   disabled      (member) => whether there is nothing for it to do
//   refusalEnded  (member when it was refused, member now) => whether to take the refusal's message away

// pauseButton is for a kind whose members can be paused. lasts says for how long, and where.
const pauseButton = (isPaused, lasts) => ({
  label: (member) => (isPaused(member) ? "Resume" : "Pause"),
  request: (member) => ({ paused: !isPaused(member) }),
  status: (before, now, at) => (isPaused(now) === isPaused(before) ? [] : [`${isPaused(now) ? "Paused" : "Resumed"} at ${at}.`, "good"]),
  note: lasts,
});

const pauseSetting = pauseButton((member) => member.settings.paused, "A pause is for this process, and lasts until a restart unless it is in the file.");

// buttonRow runs the buttons of a body, and returns the function that updates them.
function buttonRow(kind, body) {
  const { parts } = body;
  const buttons = Object.entries(kind.buttons ?? {});
  let sending = false;
  let run = null; // of the app that got the last request
  let status = () => []; // it is asked again at each poll

  const tokenStatus = () => ({
    accepted: ["The token is accepted: press the button again.", "good"],
    wrong: ["The token is wrong.", "bad"],
  })[tokenState()] ?? ["Enter the token, and press the button again.", "bad"];

  function update() {
    const readOnly = whyReadOnly(kind.endpoint);
    for (const [part, button] of buttons) {
      text(parts[part], button.label(body.member));
      parts[part].disabled = Boolean(readOnly || button.disabled?.(body.member));
      parts[part].setAttribute("aria-disabled", sending); // a disabled button would lose the focus
    }
    const [message = "", toneName] = readOnly ? [parts.form.hidden ? readOnly : ""] : run === app.run ? status(body.member) : [];
    text(parts.outcome, message);
    tone(parts.outcome, toneName);
    parts.needsToken.hidden = !message || Boolean(readOnly) || status !== tokenStatus;
    if (parts.buttonToken.value !== byId("token").value) parts.buttonToken.value = byId("token").value;
  }

  async function press(event, button) {
    if (sending || event.detail > 1) return; // the rest of a double click
    const before = body.member;
    [sending, run, status] = [true, app.run, () => ["Sending…"]];
    update();
    try {
      body.member = await post(kind.endpoint, before.name, button.request(before));
      const at = clock(Date.now());
      status = (now) => button.status(before, now, at);
    } catch (error) {
      const refused = body.member;
      status = error.needsToken ? tokenStatus : (now) => (button.refusalEnded?.(refused, now) ? [] : [error.message, "bad"]);
    }
    sending = false;
    update();
    if (status === tokenStatus) parts.buttonToken.focus();
  }

  for (const [part, button] of buttons) {
    parts[part] = Object.assign(element("button"), { type: "button", onclick: (event) => press(event, button) });
    parts[part].dataset.part = part;
    parts.buttonNote.before(parts[part]);
  }
  text(parts.buttonNote, buttons.map(([, button]) => button.note ?? "").join(" ").trim());
  parts.buttons.hidden = buttons.length === 0;
  parts.buttonToken.oninput = () => {
    byId("token").value = parts.buttonToken.value;
    refreshSoon();
  };
  return update;
}
