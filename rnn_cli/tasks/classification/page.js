// A classifier's part of the server's page. serving/drawing.js says what a view is.
VIEWS.classification = {
  request: (model) => ({ explain: true, ...withReasons(model) }),

  draw(prediction, model, choices) {
    const classes = drawClasses(prediction, model, choices);
    if (prediction.confidence === 0) return classes;
    const legend = ["Words that speak ", element("mark", "for"), " and ", element("mark.against", "against"), " ",
      element("b#explained", prediction.explained_label), ". Choose a label to explain that one."];
    return [...classes, ...drawExplanation(prediction, model, ...legend)];
  },
};
