// A classifier's part of the server's page. serving/page.js calls `show`, and has the helpers.
const EXPLAINS = true;

function show(prediction) {
  showClasses(prediction);
  const isBlind = prediction.confidence === 0;
  showWords(isBlind ? { ...prediction, explanation: [] } : prediction);
  byId("legend").hidden = isBlind;
  byId("meaning").replaceChildren(
    "Words that speak ", element("mark", "", "for"), " and ", element("mark", "against", "against"), " ",
    Object.assign(element("b", "", prediction.explained_label), { id: "explained" }), ". Choose a label to explain that one.");
}
