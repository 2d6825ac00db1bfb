// Each heat map is a canvas with one pixel for each number, which the browser stretches.
const NARROWEST_STEP = 16;
const WIDEST_STEP = 56;
const darkMode = matchMedia("(prefers-color-scheme: dark)");

function element(tag, parent, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim().split(" ").map(Number);
}

function paint(map, steps) {
  const [above, below] = [colour("--blue"), colour("--orange")];
  const image = new ImageData(steps, map.units);
  map.numbers.forEach((number, at) => {
    const pixel = 4 * ((at % map.units) * steps + Math.floor(at / map.units));
    image.data.set(number < 0 ? below : above, pixel);
    image.data[pixel + 3] = Math.abs(number) / 128;
  });
  map.canvas.getContext("2d").putImageData(image, 0, 0);
}

function showNumbers(output, board, step, unit) {
  output.replaceChildren();
  element("b", output, board.labels[step]);
  element("span", output, board.ids ? ` token ${step + 1}, id ${board.ids[step]}` : ` step ${step + 1}`, "faint");
  const table = element("table", output);
  const addRow = (tag, name, ...cells) => {
    const row = element("tr", table);
    element(tag, row, name, "name");
    cells.forEach((cell) => element(tag, row, cell));
  };
  addRow("th", "", `${board.ids ? "number" : "unit"} ${unit + 1}`, "mean");
  for (const map of board.maps) {
    const own = map.numbers.subarray(step * map.units, (step + 1) * map.units);
    const mean = own.reduce((sum, number) => sum + number, 0) / map.units;
    addRow("td", map.name, ...[own[unit], mean].map((number) => (number / 32767 * map.largest).toFixed(3)));
  }
  if (board.gradient) addRow("td", "gradient", "", board.gradient[step].toExponential(1));
}

function draw(place, board) {
  const scroller = place.querySelector(".scroll");
  const steps = board.labels.length;
  const units = board.maps[0].units;
  const width = Math.min(Math.max(Math.floor(scroller.clientWidth / steps), NARROWEST_STEP), WIDEST_STEP);
  const sheet = element("div", scroller, "", "sheet");
  sheet.style.setProperty("--step", `${width}px`);
  for (const [labels, className] of [[board.labels, "steps"], [board.ids ?? [], "steps ids"]]) {
    if (labels === board.ids) element("small", sheet, "id");
    const row = element("div", sheet, "", className);
    labels.forEach((label) => element("span", row, label));
  }
  for (const map of board.maps) {
    map.numbers = new Int16Array(Uint8Array.from(atob(map.values), (byte) => byte.charCodeAt(0)).buffer);
    const title = element("small", sheet, `${map.name}: ${map.is_gate ? 0 : (-map.largest).toPrecision(2)}`);
    element("span", title, "", map.is_gate ? "scale gate" : "scale");
    title.append(map.is_gate ? 1 : map.largest.toPrecision(2));
    const frame = element("div", sheet, "", "map-frame");
    map.canvas = Object.assign(element("canvas", frame), { width: steps, height: units });
    map.marker = element("div", frame, "", "unit");
    map.canvas.style.cssText = `width: ${steps * width}px; height: ${units * Math.max(Math.floor(80 / units), 1)}px`;
    paint(map, steps);
    darkMode.addEventListener("change", () => paint(map, steps));
  }

  const cursor = element("div", sheet, "", "cursor");
  let step = 0;
  let unit = 0;
  function choose(newStep, newUnit) {
    step = Math.min(Math.max(newStep, 0), steps - 1);
    unit = Math.min(Math.max(newUnit, 0), units - 1);
    cursor.style.left = `${step * width}px`;
    for (const { marker } of board.maps) Object.assign(marker.style, { top: `${100 * unit / units}%`, height: `${100 / units}%` });
    showNumbers(place.querySelector("output"), board, step, unit);
  }
  sheet.onclick = (event) => {
    const isOnMap = event.target instanceof HTMLCanvasElement;
    const row = isOnMap ? Math.floor(event.offsetY / event.target.clientHeight * units) : unit;
    choose(Math.floor((event.clientX - sheet.getBoundingClientRect().left) / width), row);
  };
  sheet.onpointermove = (event) => event.pointerType === "mouse" && sheet.onclick(event); // a finger that moves is scrolling
  scroller.onkeydown = (event) => {
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], Home: [-steps, 0], End: [steps, 0] }[event.key];
    if (!move) return;
    event.preventDefault();
    choose(step + move[0], unit + move[1]);
    scroller.scrollLeft = Math.min(Math.max(scroller.scrollLeft, (step + 1) * width - scroller.clientWidth), step * width);
  };
  choose(0, 0);
}

function watchAttention(table) {
  const readout = table.parentNode.previousElementSibling;
  table.onclick = table.onpointerover = ({ target }) => {
    if (!target.title) return;
    table.querySelector(".chosen")?.classList.remove("chosen");
    target.classList.add("chosen");
    const [output, source] = [target.parentNode.cells[0], table.rows[0].cells[target.cellIndex]];
    readout.textContent = `“${output.textContent.trim()}” gave ${target.title} of its attention to “${source.textContent.trim()}”.`;
  };
}

document.querySelectorAll(".attention").forEach(watchAttention);
const boards = JSON.parse(document.getElementById("boards").textContent);
document.querySelectorAll(".board").forEach((place, number) => draw(place, boards[number]));
