// Asks the server as the user types, and has the model's view draw each answer afresh.
const PAUSE_MS = 200, TIMEOUT_MS = 30000, SLOW_MS = 1000, WATCH_MS = 2000, WRITTEN_TOKENS = 300;
const byId = (id) => document.getElementById(id);
const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
const fields = () => [...document.querySelectorAll("#inputs [name]")];
let model, shown, timer, busy = false, composing = false, wasAway = false;

const choices = {
  label: undefined, // to explain
  allLabels: false,
  choose(label) {
    choices.label = label;
    update();
  },
  redraw() {
    const focused = document.activeElement.closest("#result button")?.value;
    const scrolled = byId("bars")?.scrollTop ?? 0;
    byId("result").replaceChildren(...(shown ? VIEWS[model.view].draw(shown, model, choices) : []));
    if (focused === undefined) return;
    byId("bars")?.scrollTo(0, scrolled);
    [...document.querySelectorAll("#result button")].find((button) => button.value === focused)?.focus();
  },
};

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
  if (response.status === 422) throw new Error("The server cannot read this text.");
  throw new Error(`The server is not available just now (error ${response.status}).`);
}

// The server may have been started again with another run. Says whether it was.
async function meetModel() {
  const met = await ask("model");
  if (same(met, model)) return false;
  model = met;
  shown = choices.label = undefined;
  choices.redraw();
  document.title = `${model.name} · rnn`;
  byId("name").textContent = model.name;
  byId("about").textContent = `A ${model.subject}, trained on ${model.data}.`;
  byId("write").hidden = !VIEWS[model.view].prompts;
  showFields(model.inputs);
  return true;
}

// A field that stays is left alone, since someone may be typing in it.
function showFields(names) {
  for (const field of fields()) if (!names.includes(field.name)) field.parentNode.remove();
  for (const name of names.filter((name) => !fields().some((field) => field.name === name))) {
    const field = Object.assign(element(name === "pair" ? "textarea" : "input"), { name });
    byId("inputs").append(element(name === "pair" ? "label.wide" : "label", name === "pair" ? "The second text" : name, field));
  }
}

function request() {
  const row = Object.fromEntries(fields().map(({ name, value }) => [name, value.toWellFormed?.() ?? value]));
  const inputs = fields().length > 1 ? { rows: [row] } : { texts: [row.text] };
  return { ...inputs, explain_label: choices.label };
}

// One request at a time. Whatever was typed meanwhile goes next.
async function update() {
  clearTimeout(timer);
  byId("result").setAttribute("aria-busy", true);
  if (busy || composing) return;
  const slow = setTimeout(() => { byId("waiting").textContent = "Working…"; }, SLOW_MS);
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
    } else if (fields().some((field) => field.value.trim())) {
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
  choices.redraw();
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

async function write() {
  byId("write").disabled = true;
  try {
    const { prompt, text } = await ask("generate", { prompt: byId("text").value, length: WRITTEN_TOKENS, temperature: 0.8 });
    if (byId("text").value === prompt) byId("text").value += text;
    byId("text").scrollTop = byId("text").scrollHeight;
    typed();
  } catch (failure) {
    byId("error").textContent = failure.message;
  }
  byId("write").disabled = false;
}

function typed() {
  choices.label = undefined;
  byId("result").setAttribute("aria-busy", true);
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
}

byId("inputs").addEventListener("input", typed);
byId("inputs").addEventListener("compositionstart", () => { composing = true; });
byId("inputs").addEventListener("compositionend", () => { composing = false; typed(); });
byId("retry").onclick = update;
byId("write").onclick = write;
update();
watch();
