// A text-to-text model's part of the server's page. serving/drawing.js says what a view is.
VIEWS.text_to_text = {
  request: (model) => ({ top: 4, ...withReasons(model) }),

  draw({ output, confidence, unsure, unknown = [], alternatives }, model) {
    if (output === null) return [element("h2#label", "No output"), caution("This text is too long for the model. Split it into shorter ones.")];
    const bars = alternatives.map((each) => {
      const bar = element("div.bar", element("span", each.output), element("data", percent(each.probability)), element("i"));
      bar.classList.toggle("chosen", each.output === output);
      return styled(bar, { share: percent(each.probability) });
    });
    const stated = `The confidence is ${percent(confidence)}`, meaning = "It is the chance that the whole output is right.";
    const notes = [unsure ? caution(`${stated}, under ${percent(model.min_confidence ?? SURE)}. ${meaning}`) : element("p#confidence.faint", `${stated}. ${meaning}`)];
    if (unknown.length) notes.push(element("p#unknown.faint", `New to the model: ${unknown.map((token) => token.trim() || "a space").join(" ")}`));
    return [element("h2#label.text", `${unsure ? "Not sure. Perhaps: " : ""}${output || "No output"}`), ...notes, element("div#bars", ...bars)];
  },
};
