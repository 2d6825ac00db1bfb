const PAUSE_MS = 200, TIMEOUT_MS = 30000, LABELS_SHOWN = 5, UNREAD_SHOWN = 100;
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en");
let model, shown, timer, labelToExplain, busy = false, composing = false, allLabels = false;

// Text only ever enters the page through append() and textContent, so it stays text.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const abort = new AbortController(), clock = setTimeout(() => abort.abort(), TIMEOUT_MS);
  let response;
  try {
    response = await fetch(path, { ...post, signal: abort.signal });
    if (response.ok) return await response.json();
  } catch {
    throw new Error(abort.signal.aborted ? "The server took too long to answer." : "The server does not answer. Is it still running?");
  } finally {
    clearTimeout(clock);
  }
  if (response.status === 413) throw new Error("This text is too long for the server. Shorten it.");
  if (response.status === 422) throw new Error("The server cannot read this text.");
  throw new Error(`The server is not available just now (error ${response.status}).`);
}

async function meetModel() {
  model = await ask("model");
  byId("name").textContent = model.name;
  document.title = `${model.name} · rnn`;
  byId("about").textContent = `A ${model.task} model of ${count(model.labels.length)} labels, trained on ${model.data}.`;
}

function showWords(characters, { explanation, read: [from, to], ignored }) {
  const part = (start, end) => characters.slice(Math.max(start, 0), end).join("");
  const strongest = explanation.reduce((most, word) => Math.max(most, Math.abs(word.weight)), 1e-9);
  const decisive = explanation.filter((word) => Math.abs(word.weight) >= 0.1 * strongest);
  const spans = [...ignored.map(([start, end]) => ({ start, end })), ...decisive].sort((a, b) => a.start - b.start);
  const words = byId("words");
  words.replaceChildren();
  if (from > 0) words.append(element("span", "cut", `[Not read: …${part(from - UNREAD_SHOWN, from)}] `));
  let done = from;
  for (const { start, end, weight } of spans) {
    if (start < done) continue;
    const node = element(weight ? "mark" : "del", weight < 0 ? "against" : "", part(start, end));
    if (weight) node.style.setProperty("--share", (0.6 * Math.abs(weight) / strongest).toFixed(2));
    words.append(part(done, start), node);
    done = end;
  }
  words.append(part(done, to));
  if (to < characters.length) words.append(element("span", "cut", ` [Not read: ${part(to, to + UNREAD_SHOWN)}…]`));
  byId("struck").hidden = !ignored.length;
}

// One request at a time. Whatever was typed meanwhile goes next.
async function update() {
  clearTimeout(timer);
  byId("result").setAttribute("aria-busy", true);
  if (busy || composing) return;
  const text = byId("text").value, explain_label = labelToExplain, length = Array.from(text).length;
  let prediction, error = "", tooLong = false;
  busy = true;
  try {
    if (!model) await meetModel();
    tooLong = length > model.max_text_length;
    if (tooLong) error = `This text is too long: ${count(length)} characters, and the limit is ${count(model.max_text_length)}.`;
    else if (text.trim()) [prediction] = (await ask("predict", { texts: [text.toWellFormed?.() ?? text], explain: EXPLAINS, explain_label })).predictions;
  } catch (failure) {
    error = failure.message;
  }
  busy = false;
  if (text !== byId("text").value || explain_label !== labelToExplain) return update();
  byId("error").textContent = error;
  byId("retry").hidden = !error || tooLong;
  byId("result").hidden = !prediction;
  byId("result").setAttribute("aria-busy", false);
  if (prediction) show(prediction);
}

function typed() {
  labelToExplain = undefined;
  byId("result").setAttribute("aria-busy", true);
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
}

byId("text").addEventListener("input", typed);
byId("text").addEventListener("compositionstart", () => { composing = true; });
byId("text").addEventListener("compositionend", () => { composing = false; typed(); });
byId("retry").onclick = update;
byId("more").onclick = () => { allLabels = true; showBars(shown); };
update();
