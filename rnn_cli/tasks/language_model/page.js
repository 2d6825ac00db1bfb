// A language model's part of the server's page. serving/drawing.js says what a view is.
VIEWS.language_model = {
  prompts: true,
  request: () => ({ explain: true }),

  draw(prediction, model) {
    const nodes = [element("h2#label", `Perplexity ${prediction.perplexity.toFixed(1)}`)];
    if (prediction.unknown_tokens) nodes.push(caution(`Tokens that the model does not know: ${count(prediction.unknown_tokens)}. Each raises the perplexity much.`));
    return [...nodes, ...drawExplanation(prediction, model, "The ", element("mark", "stronger the colour"), ", the more a token surprised the model.")];
  },
};
