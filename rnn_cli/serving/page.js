// Asks the server as the user types, and has the model's view redraw each prediction.
const PAUSE_MS = 200, TIMEOUT_MS = 30000, SLOW_MS = 1000, WATCH_MS = 2000, WRITTEN_TOKENS = 300;
const byId = (id) => document.getElementById(id);
const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
const fields = () => [...document.querySelectorAll("#inputs [name]")];
let model, shown, timer, lastPrompt, busy = false, composing = false, wasAway = false;

// What the user chose: for a lone model, or under `targets` for each of several.
function newChoices() {
  const made = {
    label: undefined, // to explain
    allLabels: false,
    targets: new Map(),
    of: (target) => made.targets.get(target) ?? made.targets.set(target, newChoices()).get(target),
    choose(label) {
      made.label = label;
      update();
    },
    redraw,
  };
  return made;
}
const choices = newChoices();

function labelsToExplain() {
  const chosen = [...choices.targets].filter(([, { label }]) => label !== undefined);
  return chosen.length ? Object.fromEntries(chosen.map(([target, { label }]) => [target, label])) : choices.label;
}

function forgetLabels() {
  for (const each of [choices, ...choices.targets.values()]) each.label = undefined;
}

// The nodes are all new, so the focus and each list's scrolling are put back.
function redraw() {
  const sections = () => (model?.targets ? [...byId("result").querySelectorAll(".target")] : [byId("result")]);
  const button = document.activeElement.closest("#result button");
  const focusedSection = sections().findIndex((section) => section.contains(button));
  const scrolled = sections().map((section) => section.querySelector(".bars")?.scrollTop ?? 0);
  byId("result").replaceChildren(...drawBlanks(), ...(shown ? [...drawUnread(shown, model), ...drawPrediction(shown, model, choices)] : []));
  if (!button) return;
  sections().forEach((section, index) => section.querySelector(".bars")?.scrollTo(0, scrolled[index]));
  [...(sections()[focusedSection]?.querySelectorAll("button") ?? [])].find(({ value }) => value === button.value)?.focus();
}

async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const abort = new AbortController(), clock = setTimeout(() => abort.abort(), TIMEOUT_MS);
  let response;
  try {
    response = await fetch(path, { ...post, signal: abort.signal });
    if (response.ok) return await response.json();
  } catch {
    wasAway = !abort.signal.aborted;
    throw new Error(wasAway ? "The server does not answer. Is it still running?" : "The server took too long to answer.");
  } finally {
    clearTimeout(clock);
  }
  if (response.status === 413) throw new Error("This text is too long for the server. Shorten it.");
  if (response.status === 422) {
    const { detail = "" } = await response.json().catch(() => ({}));
    throw new Error(`The server cannot read this text. ${detail.replace(/^Row 1: (.)/, (_, first) => first.toUpperCase())}`.trim());
  }
  throw new Error(`The server is not available just now (error ${response.status}).`);
}

// The server may have been started again with another run. Says whether it was.
async function meetModel() {
  const met = await ask("model");
  if (same(met, model)) return false;
  model = met;
  shown = undefined;
  forgetLabels();
  redraw();
  document.title = `${model.name} · rnn`;
  byId("name").textContent = model.name;
  byId("about").textContent = `A ${model.subject}, trained on ${model.data}.`;
  byId("write").hidden = !VIEWS[model.view].prompts;
  byId("again").hidden = true;
  showFields(model.inputs);
  return true;
}

// A field that stays is left alone, since someone may be typing in it.
function showFields(keys) {
  for (const field of fields()) if (!keys.includes(field.name)) field.parentNode.remove();
  for (const key of keys.filter((key) => !fields().some((field) => field.name === key))) {
    const { name, kind, unit, values } = model.fields[key];
    const field = Object.assign(element(kind === "text" ? "textarea" : "input"), { name: key, value: history.state?.[key] ?? "" });
    const hint = { number: unit ? ` (a number: ${unit})` : " (a number)", date: " (a date)" }[kind] ?? "";
    const label = element(kind === "text" ? "label.wide" : "label", `${name}${hint}`, field);
    if (kind === "number") field.inputMode = "decimal";
    if (kind === "date") field.placeholder = "2025-03-31";
    if (values.length) {
      label.append(Object.assign(element("datalist", ...values.map((value) => new Option(value))), { id: `values of ${key}` }));
      field.setAttribute("list", `values of ${key}`);
    }
    byId("inputs").append(label);
  }
}

const typedRow = () => Object.fromEntries(fields().map(({ name, value }) => [name, value.toWellFormed?.() ?? value]));

// A model of a text and columns can predict from the columns alone. A model of pairs cannot.
const blankTexts = () => fields().filter((field) => field.tagName === "TEXTAREA" && !field.value.trim());
const isTextMissing = () => model.inputs.includes("pair") && blankTexts().length > 0;

function drawBlanks() {
  if (!model || fields().every((field) => !field.value.trim())) return [];
  const consequence = isTextMissing() ? "Fill it in to get a prediction." : "This prediction goes without it.";
  return blankTexts().map(({ name }) => caution(`${name === "text" ? "The text" : model.fields[name].name} is blank. ${consequence}`));
}

function request() {
  const row = typedRow();
  const inputs = fields().length > 1 ? { rows: [row] } : { texts: [row.text] };
  return { ...inputs, explain_label: labelsToExplain() };
}

// One request at a time. Whatever was typed meanwhile goes next.
async function update() {
  clearTimeout(timer);
  byId("result").setAttribute("aria-busy", true);
  if (busy || composing) return;
  const slow = setTimeout(() => { byId("waiting").textContent = "Working…"; }, SLOW_MS);
  if (model) history.replaceState(typedRow(), "");
  let asked = request(), prediction, error = "", tooLong = false, isStale = false;
  busy = true;
  wasAway = false;
  try {
    await meetModel();
    asked = request();
    const length = Math.max(...fields().map((field) => Array.from(field.value).length));
    tooLong = length > model.max_text_length;
    if (tooLong) {
      error = `This text is too long: ${count(length)} characters, and the limit is ${count(model.max_text_length)}.`;
    } else if (fields().some((field) => field.value.trim()) && !isTextMissing()) {
      [prediction] = (await ask("predict", { ...asked, ...VIEWS[model.view].request(model) })).predictions;
      isStale = await meetModel();
    }
  } catch (failure) {
    error = failure.message;
    prediction = undefined;
  }
  busy = false;
  clearTimeout(slow);
  if (isStale || !same(asked, request())) return update();
  shown = prediction;
  redraw();
  byId("waiting").textContent = "";
  byId("error").textContent = error;
  byId("retry").hidden = !error || tooLong;
  byId("result").setAttribute("aria-busy", false);
}

async function watch() {
  const isIdle = () => !busy && !document.hidden;
  const met = isIdle() && await ask("model").catch(() => undefined);
  if (met && isIdle() && (wasAway || !same(met, model))) update();
  setTimeout(watch, WATCH_MS);
}

// The button is never disabled, which would take the focus from it.
async function write(button, from) {
  if (button.ariaBusy === "true") return;
  const [title, before] = [button.textContent, byId("text").value];
  Object.assign(button, { ariaBusy: "true", textContent: "Writing…" });
  try {
    const { text } = await ask("generate", { prompt: from, length: WRITTEN_TOKENS, temperature: 0.8 });
    if (byId("text").value === before) { // otherwise the user has typed meanwhile, which wins
      byId("text").value = from + text;
      byId("text").scrollTop = byId("text").scrollHeight;
      lastPrompt = from;
      byId("again").hidden = false;
      typed();
    }
  } catch (failure) {
    byId("error").textContent = failure.message;
  }
  Object.assign(button, { ariaBusy: "false", textContent: title });
}

function typed() {
  forgetLabels();
  byId("result").setAttribute("aria-busy", true);
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
}

byId("inputs").addEventListener("input", typed);
byId("inputs").addEventListener("compositionstart", () => { composing = true; });
byId("inputs").addEventListener("compositionend", () => { composing = false; typed(); });
byId("retry").onclick = update;
byId("write").onclick = () => write(byId("write"), byId("text").value);
byId("again").onclick = () => write(byId("again"), lastPrompt);
byId("text").addEventListener("input", () => { byId("again").hidden = true; }); // it would undo the typing
byId("text").value = history.state?.text ?? ""; // after a reload or Back, as with the other fields
update();
watch();
