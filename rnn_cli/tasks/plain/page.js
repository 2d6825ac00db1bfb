// The server's page for a task that brings no view. serving/drawing.js says what a view is.
VIEWS.plain = {
  request: () => ({}),

  draw: (prediction, model) => Object.keys(prediction).filter((key) => !model.inputs.includes(key))
    .map((key) => element("p", `${key}: `, element("b", JSON.stringify(prediction[key])))),
};
