// An encoder-decoder's part of the server's page. serving/drawing.js says what a view is.
VIEWS.text_to_text = {
  request: () => ({ top: 4 }),

  draw({ output, confidence, unsure, alternatives }) {
    const bars = alternatives.map(({ output, probability }) =>
      styled(element("div.bar", element("span", output), element("data", percent(probability)), element("i")), { share: percent(probability) }));
    const doubt = unsure ? [caution(`Not sure: the confidence is ${percent(confidence)}.`)] : [];
    return [element("h2#label.text", output || "No output"), ...doubt, element("div#bars", ...bars)];
  },
};
