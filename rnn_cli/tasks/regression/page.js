// A rating model's part of the server's page. serving/drawing.js says what a view is.
VIEWS.regression = {
  request: () => ({ explain: true }),

  draw(prediction, model) {
    const { value, low, high, known_share } = prediction;
    const digits = { minimumFractionDigits: model.decimals, maximumFractionDigits: model.decimals };
    const number = (value) => value.toLocaleString("en", digits);
    if (!known_share) return [element("h2#label", "No known words"), caution(`The model's blind guess is ${number(value)}, and it has no range.`)];
    const place = (value) => percent((value - model.lowest) / (model.highest - model.lowest));
    const track = styled(element("i"), { value: place(value), low: place(low), high: place(high) });
    return [
      element("h2#label", number(value)),
      element("div#bars", element("div.range", element("small", number(model.lowest)), track, element("small", number(model.highest)))),
      element("p.faint", `Nine times in ten, the true value lies in the range shown: ${number(low)} to ${number(high)}.`),
      ...drawExplanation(prediction, model, "Words that ", element("mark", "raised"), " and ", element("mark.against", "lowered"), " the number."),
    ];
  },
};
