// A tagger's part of the server's page. serving/page.js calls `show`, and has the helpers.
const EXPLAINS = false;

function show(prediction) {
  const characters = Array.from(prediction.text); // offsets count code points, not UTF-16 units
  const pieces = [];
  let done = 0;
  for (const { start, end, text, label, confidence, unsure } of prediction.entities) {
    const note = element("small", "", ` ${label} ${percent(confidence)}${unsure ? ", not sure" : ""}`);
    const mark = element("mark", "entity", text, note);
    // The golden angle keeps any number of hues apart.
    mark.style.setProperty("--hue", 210 + 137.5 * model.types.indexOf(label));
    pieces.push(characters.slice(done, start).join(""), mark);
    done = end;
  }
  byId("words").replaceChildren(...pieces, characters.slice(done).join(""));

  const found = prediction.entities.length;
  if (prediction.label !== undefined) showClasses(prediction);
  else byId("label").textContent = found === 1 ? "1 entity" : `${found ? count(found) : "No"} entities`;
}
