// What the tasks' views share. A view, in a task's page.js, turns one prediction into new nodes:
//   request(model): what it adds to POST /predict
//   draw(prediction, model, choices): the nodes
//   prompts: true if the model can go on from the text
// `choices` has what the user chose, and `choose` and `redraw` to act on it.
const VIEWS = {};
const LABELS_SHOWN = 5, UNREAD_SHOWN = 100, SURE = 0.5, NOT_APPLICABLE = "(does not apply)";
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en");

// From a name such as "p#words" or "mark.against". Text only ever enters the page through append()
// and textContent, so it stays text.
function element(name, ...children) {
  const [, tag, id, classes] = name.match(/^(\w+)(?:#(\w+))?(.*)/);
  const node = document.createElement(tag);
  if (id) Object.assign(node, { id, className: id });
  node.classList.add(...classes.split(".").filter(Boolean));
  node.append(...children);
  return node;
}

function styled(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  return node;
}

const caution = (sentence) => element("p.caution", sentence);

// A long name may break after a mark, and not inside a word.
const breakable = (name) => name.split(/(?<=[_./#])/).flatMap((part) => [part, element("wbr")]);

// With a threshold, the server says which predictions are unsure, and why.
const withReasons = (model) => ({ min_confidence: model.min_confidence ?? SURE });

// A view's nodes, under the name of what is predicted.
function drawPrediction(prediction, model, choices) {
  const isBlank = prediction.label === null, hasClasses = model.view === "classification" && !("labels" in prediction);
  const nodes = isBlank && !hasClasses ? [element("h2#label", "Does not apply")]
    : VIEWS[model.view].draw(isBlank ? { ...prediction, label: NOT_APPLICABLE } : prediction, model, choices);
  if (model.target) nodes.find((node) => node.tagName === "H2")?.prepend(`${model.target}: `);
  return nodes;
}

const drawUnread = ({ unread = [], ...row }, model) => unread.map((key) => {
  const { name, kind } = model.fields[key];
  const problem = !row[key] ? "is blank" : kind === "category" ? "is new to the model" : `is no ${kind} that the model can read`;
  return caution(`${name} ${problem}, so this prediction goes without it.`);
});

VIEWS.several = {
  request: (model) => Object.assign({}, ...Object.values(model.targets).map((each) => VIEWS[each.view].request(each))),

  draw: (prediction, model, choices) => Object.entries(model.targets).map(([target, described]) => {
    const nodes = drawPrediction({ ...prediction, ...prediction.targets[target] }, { ...described, target }, choices.of(target));
    const section = element("section.target", ...nodes);
    for (const node of section.querySelectorAll("[id]")) node.removeAttribute("id"); // each would be there twice
    return section;
  }),
};

function drawClasses(prediction, model, choices) {
  const { label, labels, probabilities, confidence, unsure, reason } = prediction;
  const guess = label ?? ([...labels].sort((a, b) => probabilities[b] - probabilities[a]).join(", ") || "No label");
  const bars = drawBars(prediction, model, choices);
  if (confidence === 0) return [element("h2#label", "No known words"), caution("The figures below are a blind guess."), ...bars];
  if (!unsure) return [element("h2#label", ...breakable(guess)), ...bars];
  const doubt = `The confidence is ${percent(confidence)}, under ${percent(model.min_confidence ?? SURE)}: ${reason}. ` +
    "It is the chance that the whole prediction is right, while the bars only weigh each label.";
  return [element("h2#label", ...breakable(`Not sure. Perhaps: ${guess}`)), caution(doubt), ...bars];
}

function drawBars({ label, labels = [label], probabilities, confidence, explained_label }, model, choices) {
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const likeliest = ranked.filter(([name], place) => place < LABELS_SHOWN || labels.includes(name) || name === explained_label);
  const bars = (choices.allLabels ? ranked : likeliest).map(([name, probability]) => {
    const bar = element(explained_label ? "button.bar" : "div.bar", element("span", ...breakable(name)), element("data", percent(probability)), element("i"));
    bar.classList.toggle("chosen", confidence > 0 && labels.includes(name));
    if (explained_label) {
      bar.value = name;
      bar.setAttribute("aria-pressed", name === explained_label);
      bar.onclick = () => choices.choose(name);
    }
    return styled(bar, { share: percent(probability), threshold: percent(model.thresholds?.[name] ?? model.threshold) });
  });
  const nodes = [element(model.threshold === null ? "div#bars" : "div#bars.threshold", ...bars)];
  if (model.threshold !== null) nodes.push(element("p.faint", "The upright mark on each bar is the threshold of that label: from there, it is given."));
  if (likeliest.length < ranked.length) {
    const more = element("button#more", choices.allLabels ? "Fewer labels" : "All labels");
    more.value = "more or fewer";
    more.setAttribute("aria-expanded", choices.allLabels);
    more.onclick = () => {
      choices.allLabels = !choices.allLabels;
      choices.redraw();
    };
    nodes.push(more);
  }
  return nodes;
}

// The text, any second text and any columns, each in the colours of its weights, and the legend.
function drawExplanation(prediction, model, ...legend) {
  const { pair, explanation, pair_explanation = [], column_explanation = [], ignored, cut } = prediction;
  const weights = [...explanation, ...pair_explanation, ...column_explanation];
  const strongest = weights.reduce((most, each) => Math.max(most, Math.abs(each.weight)), model.strong_weight);
  const nodes = [...drawCut("The text", prediction), element("p#words.text", ...colouredText(prediction, strongest))];
  if (prediction.pair_read) {
    const second = { text: pair, explanation: pair_explanation, read: prediction.pair_read, ignored: prediction.pair_ignored, cut: prediction.pair_cut };
    nodes.push(...drawCut(model.fields.pair.name, second), element("p#pairWords.text", ...colouredText(second, strongest)));
  }
  const cells = column_explanation.map(({ column, value, weight }) => element("li", coloured(`${model.fields[column].name}: ${value}`, weight / strongest)));
  if (cells.length) nodes.push(element("ul#columns", ...cells));
  if (!nodes.some((node) => node.querySelector("mark"))) legend = ["No single word changes this prediction much."];
  if (ignored.length > (cut ? 1 : 0)) legend.push(" The model ignored what is ", element("del", "struck out"), ".");
  return [...nodes, element("p#legend.faint", ...legend)];
}

function drawCut(name, { text, read: [from, to], cut }) {
  const length = Array.from(text).length;
  if (cut) return [caution(`${name} was cut: the model read both ends, and left out ${count(cut[1] - cut[0])} of ${count(length)} characters.`)];
  return to - from < length ? [caution(`${name} was cut: the model read only the ${from ? "last" : "first"} ${count(to - from)} of ${count(length)} characters.`)] : [];
}

function coloured(text, share) {
  if (Math.abs(share) < 0.1) return text;
  return styled(element(share < 0 ? "mark.against" : "mark", text), { share: (0.2 + 0.4 * Math.abs(share)).toFixed(2) });
}

function colouredText({ text, explanation, read: [from, to], ignored, cut }, strongest) {
  const characters = Array.from(text); // offsets count code points, not UTF-16 units
  const part = (start, end) => characters.slice(Math.max(start, 0), end).join("");
  const spans = [...ignored.map(([start, end]) => ({ start, end })), ...explanation.filter((word) => Math.abs(word.weight) >= 0.1 * strongest)];
  const nodes = document.createDocumentFragment();
  if (from > 0) nodes.append(element("span.cut", `[Not read: …${part(from - UNREAD_SHOWN, from)}] `));
  let done = from;
  for (const { start, end, weight } of spans.sort((a, b) => a.start - b.start)) {
    if (start < done) continue;
    nodes.append(part(done, start));
    if (start === cut?.[0]) nodes.append(element("span.cut", ` [Not read: ${part(start, start + UNREAD_SHOWN)}…] `));
    else nodes.append(weight ? coloured(part(start, end), weight / strongest) : element("del", part(start, end)));
    done = end;
  }
  nodes.append(part(done, to));
  if (to < characters.length) nodes.append(element("span.cut", ` [Not read: ${part(to, to + UNREAD_SHOWN)}…]`));
  return [nodes];
}
