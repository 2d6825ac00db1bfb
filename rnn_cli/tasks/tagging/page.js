// A tagger's part of the server's page. serving/drawing.js says what a view is.
VIEWS.tagging = {
  request: withReasons,

  draw(prediction, model, choices) {
    const characters = Array.from(prediction.text); // offsets count code points, not UTF-16 units
    const words = element("p#words.text");
    let done = 0;
    for (const { start, end, text, label, confidence, unsure } of prediction.entities) {
      // No-break spaces hold the note to its entity.
      const note = element("small", `\u00a0${label}\u00a0${percent(confidence)}${unsure ? ",\u00a0not\u00a0sure" : ""}`);
      const mark = element(unsure ? "mark.entity.unsure" : "mark.entity", text, note);
      const hue = 210 + 137.5 * model.types.indexOf(label); // the golden angle keeps any number apart
      words.append(characters.slice(done, start).join(""), styled(mark, { hue, share: 0.34 * confidence ** 2 }));
      done = end;
    }
    words.append(characters.slice(done).join(""));

    const found = prediction.entities.length;
    const entities = [element("h2#found", found === 1 ? "1 entity" : `${found ? count(found) : "No"} entities`), words];
    return prediction.label === undefined ? entities : [...entities, ...drawClasses(prediction, model, choices)];
  },
};
