// The form that changes a member's settings.

// editor runs the form in a card's body. Its fields follow the app until the user edits
// them. send gets the edited values and all the shown ones, and returns the values then
// in force, or throws. An error with needsToken set has the form ask for the token.
function editor({ form, result, askToken, tokenField }, send) {
  const fields = [...form.elements].filter((field) => field.name);
  const applyButton = form.querySelector(".primary");
  const edited = (field) => field.classList.contains("edited");
  const valueOf = (field) => ({ number: field.valueAsNumber, boolean: field.value === "true" })[field.dataset.type] ?? field.value;
  const valuesOf = (some) => Object.fromEntries(some.map((field) => [field.name, valueOf(field)]));

  let current = {}; // the values in force
  let run = null; // of the app that they are from
  let readOnly = "";
  let touched = null; // while an Apply is in flight, the fields typed in since it began
  const differs = (field) => field.value !== String(current[field.name]);

  // status returns the message and its tone. It is asked again at each poll, so that a
  // message goes or changes once it is no longer true.
  const silent = () => [];
  let status = silent;
  const tokenStatus = () => ({
    accepted: ["The token is accepted: apply again.", "good"],
    wrong: ["The token is wrong.", "bad"],
  })[tokenState()] ?? ["Enter the token, and apply again.", "bad"];

  function update() {
    for (const field of fields) if (!edited(field) && differs(field)) field.value = current[field.name];
    const [message = "", toneName] = readOnly ? [readOnly] : status();
    text(result, message);
    tone(result, toneName);
    form.firstElementChild.disabled = Boolean(readOnly);
    applyButton.setAttribute("aria-disabled", Boolean(touched)); // a disabled button would lose the focus
    if (tokenField.value !== byId("token").value) tokenField.value = byId("token").value;
    const asking = status === tokenStatus && !readOnly;
    if (!asking && !touched && document.activeElement === tokenField) applyButton.focus({ preventScroll: true });
    if (!touched) askToken.hidden = !asking;
  }

  // tell brings the message into sight, unless the user has scrolled away from the form.
  function tell(newStatus) {
    status = newStatus;
    update();
    const box = form.getBoundingClientRect();
    if (box.bottom < 0 || box.top > innerHeight) return;
    if (!askToken.hidden) {
      tokenField.focus({ preventScroll: true });
      askToken.scrollIntoView({ block: "nearest" });
    }
    result.scrollIntoView({ block: "nearest" });
  }

  async function apply(changes) {
    const runBefore = run;
    const before = new Map(fields.map((field) => [field, field.value]));
    const applied = (current = await send(valuesOf(changes), valuesOf(fields)));
    for (const field of fields) field.classList.toggle("edited", touched.has(field) && differs(field));

    const sentences = [`Applied at ${clock(Date.now())}. It is not saved across restarts.`];
    for (const [field, shown] of before) { // such as one that someone else has just changed
      const now = String(applied[field.name]);
      if (!changes.includes(field) && now !== shown) sentences.push(`${field.labels[0].firstChild.data.trim()} is now ${now}.`);
    }
    const later = fields.some(edited);
    if (later) sentences.push("Your later edits are not applied yet.");
    const inForce = () => run === runBefore && changes.every(({ name }) => current[name] === applied[name]);
    return () => (inForce() ? [sentences.join(" "), later ? "warn" : "good"] : []);
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    const changes = fields.filter(edited);
    if (touched) return;
    if (changes.length === 0) return tell(status()[0] ? status : () => ["Nothing has changed."]);
    touched = new Set();
    tell(() => ["Applying…"]);
    const outcome = await apply(changes).catch((error) => (error.needsToken ? tokenStatus : () => [error.message, "bad"]));
    touched = null;
    tell(outcome);
  };
  applyButton.onclick = (event) => {
    if (event.detail > 1) event.preventDefault(); // the rest of a double click
  };

  function edit(field) {
    touched?.add(field);
    field.classList.toggle("edited", Boolean(touched) || differs(field));
    if (!touched && status !== tokenStatus) status = silent;
    update();
  }
  form.oninput = (event) => edit(event.target);
  form.onreset = (event) => {
    event.preventDefault();
    fields.forEach((field) => field.classList.remove("edited"));
    touched?.clear();
    if (!touched) status = silent;
    update();
  };
  tokenField.oninput = () => {
    byId("token").value = tokenField.value;
    refreshSoon();
  };
  askToken.onsubmit = (event) => {
    event.preventDefault();
    form.requestSubmit();
  };

  return {
    show(values, whyReadOnly, appRun) {
      if (appRun !== run && !touched) status = silent;
      [current, readOnly, run] = [values, whyReadOnly, appRun];
      update();
    },
    propose(values) {
      for (const [name, value] of Object.entries(values)) {
        form.elements[name].value = value;
        edit(form.elements[name]);
      }
      applyButton.focus();
    },
  };
}
