// A regression's part of the server's page. serving/page.js calls `show`, and has the helpers.
const EXPLAINS = true;

function show(prediction) {
  const digits = { minimumFractionDigits: model.decimals, maximumFractionDigits: model.decimals };
  const number = (value) => value.toLocaleString("en", digits);
  const place = (value) => percent((value - model.lowest) / (model.highest - model.lowest));
  const { value, low, high } = prediction;
  const track = element("i", "");
  for (const [name, at] of Object.entries({ value, low, high })) track.style.setProperty(`--${name}`, place(at));
  byId("label").textContent = number(value);
  byId("bars").replaceChildren(element("div", "range", element("small", "", number(model.lowest)), track, element("small", "", number(model.highest))));
  byId("rule").textContent = `Nine times in ten, the true value lies in the range shown: ${number(low)} to ${number(high)}.`;
  showWords(prediction);
  byId("legend").hidden = false;
  byId("meaning").replaceChildren("Words that ", element("mark", "", "raised"), " and ", element("mark", "against", "lowered"), " the number.");
}
