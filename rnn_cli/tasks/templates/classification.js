// A classifier's part of the server's page. serving/page.js calls `show`, and has the helpers.
const EXPLAINS = true;

function showBars({ label, labels = [label], probabilities, explained_label }) {
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const listed = ranked.filter(([name], place) => allLabels || place < Math.max(LABELS_SHOWN, labels.length) || name === explained_label);
  byId("bars").replaceChildren(...listed.map(([name, probability]) => {
    const bar = element("button", labels.includes(name) ? "chosen" : "", element("span", "", name), element("data", "", percent(probability)));
    bar.style.setProperty("--share", percent(probability));
    bar.setAttribute("aria-pressed", name === explained_label);
    bar.onclick = () => { labelToExplain = name; update(); };
    return bar;
  }));
  byId("more").hidden = listed.length === ranked.length;
  byId("bars").classList.toggle("threshold", model.threshold !== null);
  byId("bars").style.setProperty("--threshold", percent(model.threshold));
  byId("rule").textContent = model.threshold === null ? "" : `A label is given from the threshold of ${percent(model.threshold)}, the dotted line.`;
}

function show(prediction) {
  const { label, labels, confidence, unsure, read: [from, to] } = shown = prediction;
  const characters = Array.from(prediction.text); // offsets count code points, not UTF-16 units
  const guess = label ?? (labels.join(", ") || "No label"), cautions = [];
  const doubtful = unsure ?? confidence < 0.5;
  byId("label").textContent = confidence === 0 ? "No known words" : doubtful ? `Not sure. Perhaps: ${guess}` : guess;
  if (confidence === 0) cautions.push("The figures below are a blind guess.");
  else if (doubtful) cautions.push(`The confidence is ${percent(confidence)}, under ${percent(model.min_confidence ?? 0.5)}.`);
  if (to - from < characters.length) {
    cautions.push(`The text was cut: the model read only the ${from ? "last" : "first"} ${count(to - from)} of ${count(characters.length)} characters.`);
  }
  byId("caution").textContent = cautions.join(" ");
  byId("explained").textContent = prediction.explained_label;
  showBars(prediction);
  showWords(characters, prediction);
}
