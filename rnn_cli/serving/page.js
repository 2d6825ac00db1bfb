const PAUSE_MS = 200, TIMEOUT_MS = 30000, SLOW_MS = 1000, LABELS_SHOWN = 5, UNREAD_SHOWN = 100;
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

// Before every text, since the server may have been started again with another run.
async function meetModel() {
  const met = await ask("model");
  if (model && met.task !== model.task) {
    sessionStorage.text = byId("text").value;
    location.reload(); // for that task's script
    throw new Error("");
  }
  if (model && met.labels.join() !== model.labels.join()) labelToExplain = undefined;
  model = met;
  byId("name").textContent = model.name;
  document.title = `${model.name} · rnn`;
  const labels = model.labels.length ? ` of ${count(model.labels.length)} labels` : "";
  byId("about").textContent = `A ${model.task} model${labels}, trained on ${model.data}.`;
}

// A long name may break after an underscore, and not inside a word.
const breakable = (name) => name.split(/(?<=_)/).flatMap((part) => [part, document.createElement("wbr")]);

function showClasses(prediction) {
  const { label, labels, probabilities, confidence, unsure, reason } = shown = prediction;
  const guess = label ?? ([...labels].sort((a, b) => probabilities[b] - probabilities[a]).join(", ") || "No label");
  const doubtful = unsure ?? confidence < 0.5;
  byId("label").replaceChildren(...breakable(confidence === 0 ? "No known words" : doubtful ? `Not sure. Perhaps: ${guess}` : guess));
  if (confidence === 0) caution("The figures below are a blind guess.");
  else if (doubtful) caution(`The confidence is ${percent(confidence)}, under ${percent(model.min_confidence ?? 0.5)}${reason ? `: ${reason}` : ""}.`);
  showBars(prediction);
}

function caution(sentence) {
  byId("caution").textContent = `${byId("caution").textContent} ${sentence}`.trim();
}

function showBars({ label, labels = [label], probabilities, confidence, explained_label }) {
  const focused = document.activeElement.closest("#bars button")?.value;
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const likeliest = ranked.filter(([name], place) => place < LABELS_SHOWN || labels.includes(name) || name === explained_label);
  const bars = (allLabels ? ranked : likeliest).map(([name, probability]) => {
    const isChosen = confidence > 0 && labels.includes(name);
    const bar = element("button", isChosen ? "chosen" : "", element("span", "", ...breakable(name)), element("data", "", percent(probability)), element("i", ""));
    bar.value = name;
    bar.style.setProperty("--share", percent(probability));
    bar.style.setProperty("--threshold", percent(model.thresholds?.[name] ?? model.threshold));
    bar.setAttribute("aria-pressed", name === explained_label);
    if (EXPLAINS) bar.onclick = () => { labelToExplain = name; update(); };
    return bar;
  });
  byId("bars").replaceChildren(...bars);
  bars.find((bar) => bar.value === focused)?.focus();
  byId("more").hidden = likeliest.length === ranked.length;
  byId("more").textContent = allLabels ? "Fewer labels" : "All labels";
  byId("more").setAttribute("aria-expanded", allLabels);
  byId("bars").classList.toggle("threshold", model.threshold !== null);
  byId("rule").textContent = model.threshold === null ? "" : "The upright mark on each bar is the threshold of that label: from there, it is given.";
}

function showWords({ text, explanation, read: [from, to], ignored, cut }) {
  const characters = Array.from(text); // offsets count code points, not UTF-16 units
  if (to - from < characters.length) {
    caution(`The text was cut: the model read only the ${from ? "last" : "first"} ${count(to - from)} of ${count(characters.length)} characters.`);
  }
  if (cut) caution(`The text was cut: the model read both ends, and left out ${count(cut[1] - cut[0])} of ${count(characters.length)} characters.`);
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
    const node = start === cut?.[0] ? element("span", "cut", ` [Not read: ${part(start, start + UNREAD_SHOWN)}…] `) : element(weight ? "mark" : "del", weight < 0 ? "against" : "", part(start, end));
    if (weight) node.style.setProperty("--share", (0.6 * Math.abs(weight) / strongest).toFixed(2));
    words.append(part(done, start), node);
    done = end;
  }
  words.append(part(done, to));
  if (to < characters.length) words.append(element("span", "cut", ` [Not read: ${part(to, to + UNREAD_SHOWN)}…]`));
  byId("struck").hidden = ignored.length === (cut ? 1 : 0);
}

// One request at a time. Whatever was typed meanwhile goes next.
async function update() {
  clearTimeout(timer);
  byId("result").setAttribute("aria-busy", true);
  if (busy || composing) return;
  const text = byId("text").value, length = Array.from(text).length;
  const slow = setTimeout(() => { byId("waiting").textContent = "Working…"; }, SLOW_MS);
  let prediction, explain_label = labelToExplain, error = "", tooLong = false;
  busy = true;
  try {
    await meetModel();
    explain_label = labelToExplain;
    tooLong = length > model.max_text_length;
    if (tooLong) error = `This text is too long: ${count(length)} characters, and the limit is ${count(model.max_text_length)}.`;
    else if (text.trim()) [prediction] = (await ask("predict", { texts: [text.toWellFormed?.() ?? text], explain: EXPLAINS, explain_label })).predictions;
  } catch (failure) {
    error = failure.message;
  }
  busy = false;
  clearTimeout(slow);
  if (text !== byId("text").value || explain_label !== labelToExplain) return update();
  byId("waiting").textContent = byId("caution").textContent = "";
  byId("error").textContent = error;
  byId("retry").hidden = !error || tooLong;
  byId("result").hidden = !prediction;
  byId("result").setAttribute("aria-busy", false);
  if (prediction) show(prediction);
}

function typed() {
  byId("bars").scrollTop = 0;
  labelToExplain = undefined;
  byId("result").setAttribute("aria-busy", true);
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
}

byId("text").addEventListener("input", typed);
byId("text").addEventListener("compositionstart", () => { composing = true; });
byId("text").addEventListener("compositionend", () => { composing = false; typed(); });
byId("retry").onclick = update;
byId("more").onclick = () => { allLabels = !allLabels; showBars(shown); byId("bars").scrollTop = 0; };
byId("text").value ||= sessionStorage.text ?? "";
delete sessionStorage.text;
update();
