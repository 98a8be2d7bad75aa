// The form that changes a member's settings.

// editor runs the form in a card's body. Its fields follow the app, except while they have the focus
// or an edit. send gets the edited values, all the shown ones, and the settings that it expects to replace.
// It returns the values then in force, or throws: see post for the errors.
function editor({ form, result, meanwhile, askToken, tokenField }, standsFor, send) {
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

  // Someone else may change a setting while its field is in use. These hold, for each field, `current` as it once was.
  const followed = new Map(); // when the field last followed it
  const agreed = new Map(); // when the user began to edit, or was last told of a clash: Apply may replace only this
  const movedSince = (then, field) => then.get(field)?.[field.name] !== current[field.name];

  const labelOf = (field) => field.labels[0].firstChild.data.trim();
  const inFormsWords = (phrase) => phrase.map((part, i) => (i % 2 ? (form.elements[part] ? labelOf(form.elements[part]) : words(part)) : part)).join("");

  function follow(field) {
    if (differs(field)) field.value = current[field.name];
    followed.set(field, current);
  }

  // status returns the message and its tone. It is asked again at each poll, so that a
  // message goes or changes once it is no longer true.
  const silent = () => [];
  let status = silent;
  const tokenStatus = () => ({
    accepted: ["The token is accepted: apply again.", "good"],
    wrong: ["The token is wrong.", "bad"],
  })[tokenState()] ?? ["Enter the token, and apply again.", "bad"];

  function update() {
    for (const field of fields) if (!edited(field) && (field !== document.activeElement || !differs(field) || !followed.has(field))) follow(field);
    const moved = touched ? [] : fields.filter((field) => movedSince(followed, field));
    text(meanwhile, moved.map((field) => `${labelOf(field)} has changed from ${followed.get(field)[field.name]} to ${current[field.name]} meanwhile.`).join("\n"));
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
    const expected = changes.flatMap((field) => (standsFor[field.name] ?? [field.name]).map((path) => [path, agreed.get(field).settings[path]]));
    const applied = (current = await send(valuesOf(changes), valuesOf(fields), Object.fromEntries(expected)));
    for (const field of fields) {
      field.classList.toggle("edited", touched.has(field) && differs(field));
      if (!edited(field)) follow(field);
      followed.set(field, applied);
      agreed.set(field, applied);
    }

    const sentences = [`Applied at ${clock(Date.now())}. It is not saved across restarts.`];
    for (const [field, shown] of before) { // such as one that someone else has just changed
      const now = String(applied[field.name]);
      if (!changes.includes(field) && now !== shown) sentences.push(`${labelOf(field)} is now ${now}.`);
    }
    const later = fields.some(edited);
    if (later) sentences.push("Your later edits are not applied yet.");
    const inForce = () => run === runBefore && changes.every(({ name }) => current[name] === applied[name]);
    const warnings = applied.warnings.filter(({ phrase }) => changes.some(({ name }) => phrase?.includes(name)));
    const message = [sentences.join(" "), ...warnings.map(({ phrase }) => `${inFormsWords(phrase)}.`)].join("\n");
    return () => (inForce() ? [message, later || warnings.length ? "warn" : "good"] : []);
  }

  // refused returns the status after an Apply that failed.
  function refused(error, changes) {
    if (error.needsToken) return tokenStatus;
    let message = error.phrase ? `Not applied: ${inFormsWords(error.phrase)}` : error.message;
    const clashes = error.clashes ? changes.filter((field) => movedSince(agreed, field)) : [];
    if (clashes.length > 0) {
      message = `Not applied: ${clashes.map((field) => `${labelOf(field)} has changed to ${current[field.name]} meanwhile.`).join(" ")} Apply again to replace that, or Undo.`;
    }
    for (const field of error.clashes ? changes : []) {
      followed.set(field, current);
      agreed.set(field, current);
    }
    return () => [message, "bad"];
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    const changes = fields.filter(edited);
    if (touched) return;
    if (changes.length === 0) return tell(status()[0] ? status : () => ["Nothing has changed."]);
    touched = new Set();
    tell(() => ["Applying…"]);
    const outcome = await apply(changes).catch((error) => refused(error, changes));
    touched = null;
    tell(outcome);
  };
  applyButton.onclick = (event) => {
    if (event.detail > 1) event.preventDefault(); // the rest of a double click
  };

  function edit(field) {
    touched?.add(field);
    if (!edited(field)) agreed.set(field, current); // any change until now is on the page
    field.classList.toggle("edited", Boolean(touched) || differs(field));
    if (!touched && status !== tokenStatus) status = silent;
    update();
  }
  form.oninput = (event) => edit(event.target);
  form.addEventListener("focusout", () => setTimeout(update));
  form.onreset = (event) => {
    event.preventDefault();
    fields.forEach((field) => field.classList.remove("edited"));
    fields.forEach(follow);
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
