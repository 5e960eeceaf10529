// Draws stacks of images: side by side, as slices with a grey-level window, and with edges over them.

// The grey levels of a PNG, as in report/picture.c.
const MASKED_LEVEL = 0, FIRST_LEVEL = 1, LAST_LEVEL = 255;
const MASKED_COLOUR = [112, 76, 160], BEFORE_COLOUR = [255, 150, 40], AFTER_COLOUR = [40, 225, 255];
const WHITE = [255, 255, 255];
// A picture whose width over its height is outside this range would be a sliver, and is stretched.
const MIN_ASPECT = 0.5, MAX_ASPECT = 6;
const MAX_PANEL_SIDE = 620; // in CSS pixels
// The window's sliders move in this many steps over the stack's range. Its width spans 2% to 150% of that.
const WINDOW = {steps: 200, minWidth: 4, maxWidth: 300};
// An edge has a gradient above this quantile of those that are not 0, and above so many grey levels, which
// rounding alone does not reach.
const EDGE_QUANTILE = 0.7, MIN_EDGE_STRENGTH = 10;

// Colour maps, from a value between 0 and 1 to red, green and blue.
const greyMap = (x) => [255 * x, 255 * x, 255 * x];

function blueWhiteRedMap(x) {
  const middle = [250, 250, 250];
  const end = x < 0.5 ? [30, 90, 190] : [190, 40, 30];
  return middle.map((value, channel) => value + Math.abs(2 * x - 1) * (end[channel] - value));
}

// The image holds its frames one under another.
function readStack(image) {
  const [first, step, count] = parseNumbers(image.dataset.frames);
  const [low, high] = parseNumbers(image.dataset.range);
  const [pixelWidth, pixelHeight] = parseNumbers(image.dataset.pixel);
  const numbers = decodeDoubles(image.dataset.numbers);
  const width = image.naturalWidth;
  const height = image.naturalHeight / count;
  const scratch = Object.assign(document.createElement("canvas"), {width, height});
  const context = scratch.getContext("2d", {willReadFrequently: true});
  const levelsOf = (frame) => {
    context.drawImage(image, 0, -frame * height);
    return context.getImageData(0, 0, width, height).data.filter((_, i) => i % 4 === 0);
  };
  return {
    label: image.alt,
    frameName: image.dataset.frameName,
    unit: image.dataset.unit,
    count, low, high, width, height, levelsOf,
    numberOf: (frame) => numbers.length ? Number(numbers[frame].toFixed(2)) : first + frame * step,
    physicalWidth: width * pixelWidth,
    aspect: (width * pixelWidth) / (height * pixelHeight),
  };
}

const stacksIn = (figure) => [...figure.querySelectorAll("img")].map(readStack);
const middleFrame = (stack) => Math.floor(stack.count / 2);

function addStackPanel(parent, stack, title = stack.label) {
  const panel = addPanel(parent, title);
  const aspect = clamp(stack.aspect, MIN_ASPECT, MAX_ASPECT);
  Object.assign(panel.canvas, {width: stack.width, height: stack.height});
  panel.canvas.style.aspectRatio = aspect;
  panel.box.style.maxWidth = `${MAX_PANEL_SIDE * Math.min(aspect, 1)}px`;
  if (aspect !== stack.aspect)
    panel.heading.append(" (stretched)");
  if (stack.unit)
    setScaleBar(panel, stack.physicalWidth, stack.unit);
  return panel;
}

function addFrameSlider(parent, stack, start, onChange) {
  return addSlider(parent, {name: stack.frameName, last: stack.count - 1, start, format: stack.numberOf, onChange});
}

// The colour map spans the values from `low` to `high`. `overlay` may give a pixel another colour.
function paint(canvas, stack, frame, {colourMap = greyMap, low = stack.low, high = stack.high, overlay = () => null}) {
  const palette = Array.from({length: LAST_LEVEL + 1}, (_, level) => {
    const value = stack.low + (level - FIRST_LEVEL) / (LAST_LEVEL - FIRST_LEVEL) * (stack.high - stack.low);
    return level === MASKED_LEVEL ? MASKED_COLOUR : colourMap(clamp((value - low) / (high - low), 0, 1));
  });
  const context = canvas.getContext("2d");
  const pixels = context.createImageData(stack.width, stack.height);
  pixels.data.fill(255); // opaque
  stack.levelsOf(frame).forEach((level, i) => pixels.data.set(overlay(i) ?? palette[level], 4 * i));
  context.putImageData(pixels, 0, 0);
}

function setColourBar(panel, colourMap, low, high) {
  const stops = [0, 0.5, 1].map((x) => `rgb(${colourMap(x)})`);
  panel.note.textContent = formatNumber(low, 2);
  addElement(panel.note, "i", {class: "colour-bar"}).style.background = `linear-gradient(to right, ${stops})`;
  panel.note.append(formatNumber(high, 2));
}

// `marks` holds a column and a row for each ring.
function drawRings(canvas, marks) {
  const context = canvas.getContext("2d");
  const radius = Math.max(canvas.width / 45, 3);
  context.strokeStyle = `rgb(${AFTER_COLOUR})`;
  for (let i = 0; i < marks.length; i += 2) {
    context.beginPath();
    context.arc(marks[i] + 0.5, marks[i + 1] + 0.5, radius, 0, 2 * Math.PI);
    context.stroke();
  }
}

// Stacks side by side, under one slider.
drawers.views = (figure) => {
  const stacks = stacksIn(figure);
  const row = addElement(figure, "div", {class: "panels"});
  const panels = stacks.map((stack) => addStackPanel(row, stack));
  const marks = decodeDoubles(figure.dataset.marks);
  const draw = () => {
    const frame = slider.valueAsNumber;
    for (const [i, stack] of stacks.entries()) {
      const colourMap = stack.label.endsWith("residual") ? blueWhiteRedMap : greyMap;
      const perFrame = marks.length / stack.count;
      paint(panels[i].canvas, stack, frame, {colourMap});
      setColourBar(panels[i], colourMap, stack.low, stack.high);
      drawRings(panels[i].canvas, marks.subarray(frame * perFrame, (frame + 1) * perFrame));
    }
  };
  const isSinogram = stacks[0].frameName === "row";
  const slider = addFrameSlider(figure, stacks[0], isSinogram ? middleFrame(stacks[0]) : 0, draw);
  draw();
};

function addSliceView(parent, stack, onChange) {
  const panel = addStackPanel(parent, stack);
  const slider = addFrameSlider(panel.box, stack, middleFrame(stack), onChange);
  panel.canvas.addEventListener("wheel", (event) => {
    // At the last slice, the wheel scrolls the page again.
    if (moveSlider(slider, slider.valueAsNumber + Math.sign(event.deltaY)))
      event.preventDefault();
  }, {passive: false});
  return {stack, panel, slider};
}

// Stacks with a slider each, under one window.
drawers.slices = (figure) => {
  const stacks = stacksIn(figure);
  const row = addElement(figure, "div", {class: "panels"});
  const controls = addElement(figure, "div", {class: "controls"});
  const step = (stacks[0].high - stacks[0].low) / WINDOW.steps;
  const centreAt = (position) => stacks[0].low + step * position;
  const widthAt = (position) => step * (WINDOW.minWidth + position);
  const draw = () => {
    const low = centreAt(centre.valueAsNumber) - widthAt(width.valueAsNumber) / 2;
    const high = low + widthAt(width.valueAsNumber);
    for (const {stack, panel, slider} of views) {
      paint(panel.canvas, stack, slider.valueAsNumber, {low, high});
      setColourBar(panel, greyMap, low, high);
    }
  };
  const centre = addSlider(controls, {
    name: "window level",
    last: WINDOW.steps,
    start: WINDOW.steps / 2,
    format: (position) => formatNumber(centreAt(position)),
    onChange: draw,
  });
  const width = addSlider(controls, {
    name: "window width",
    last: WINDOW.maxWidth - WINDOW.minWidth,
    start: WINDOW.steps - WINDOW.minWidth,
    format: (position) => formatNumber(widthAt(position)),
    onChange: draw,
  });
  const views = stacks.map((stack) => addSliceView(row, stack, draw));
  if (figure.classList.contains("wide"))
    views[0].panel.box.style.maxWidth = "70vh";
  // A flat volume gives its one broad view the whole row.
  if (stacks.length > 1 && stacks[1].aspect > MAX_ASPECT) {
    views[0].panel.box.style.gridColumn = "1 / -1";
    row.style.gridTemplateColumns = "1fr 1fr";
  }
  draw();
};

// The first steps of Canny's detector: Sobel's gradient, its maxima across the edge, and a threshold.
function findEdges(stack, frame) {
  const levels = stack.levelsOf(frame);
  const {width} = stack;
  const neighbourOffsets = [1, width + 1, width, width - 1]; // at 0, 45, 90 and 135 degrees
  const strength = new Float32Array(levels.length);
  const acrossEdge = new Int32Array(levels.length);
  for (let row = 1; row < stack.height - 1; row++)
    for (let column = 1; column < width - 1; column++) {
      const i = row * width + column;
      const downRight = levels[i + width + 1] - levels[i - width - 1];
      const upRight = levels[i - width + 1] - levels[i + width - 1];
      const x = downRight + upRight + 2 * (levels[i + 1] - levels[i - 1]);
      const y = downRight - upRight + 2 * (levels[i + width] - levels[i - width]);
      const eighthsOfTurn = Math.round(Math.atan2(y, x) * 4 / Math.PI);
      strength[i] = Math.hypot(x, y);
      acrossEdge[i] = neighbourOffsets[(eighthsOfTurn + 4) % 4];
    }
  const threshold = Math.max(quantile(strength.filter((value) => value > 0), EDGE_QUANTILE), MIN_EDGE_STRENGTH);
  const isMaximum = (i) => strength[i] > strength[i - acrossEdge[i]] && strength[i] >= strength[i + acrossEdge[i]];
  return Array.from(strength, (value, i) => value >= threshold && isMaximum(i));
}

// The observed image, with the start's edges left of a line and the fit's right of it. It takes two of its stacks
// from the page's first figure of views.
drawers.overlay = (figure) => {
  const [observed, predicted] = stacksIn(document.querySelector("[data-kind=views]"));
  const [start, fitted = predicted] = stacksIn(figure);
  const panel = addStackPanel(figure, observed, "edges");
  addLegend(panel.note, [["before", `rgb(${BEFORE_COLOUR})`], ["after", `rgb(${AFTER_COLOUR})`]]);
  let edgesBefore, edgesAfter;
  const draw = () => {
    const lineColumn = Math.round(line.valueAsNumber / 100 * observed.width);
    const overlay = (i) => {
      const column = i % observed.width;
      if (column < lineColumn)
        return edgesBefore[i] ? BEFORE_COLOUR : null;
      if (column === lineColumn && column > 0)
        return WHITE;
      return edgesAfter[i] ? AFTER_COLOUR : null;
    };
    paint(panel.canvas, observed, frame.valueAsNumber, {overlay});
  };
  const showFrame = () => {
    edgesBefore = findEdges(start, frame.valueAsNumber);
    edgesAfter = findEdges(fitted, frame.valueAsNumber);
    draw();
  };
  const line = addSlider(panel.box, {name: "line", last: 100, start: 50, format: (n) => `${n}%`, onChange: draw});
  const frame = addFrameSlider(panel.box, observed, 0, showFrame);
  panel.canvas.onpointerdown = panel.canvas.onpointermove = (event) => {
    if (event.buttons)
      moveSlider(line, 100 * event.offsetX / panel.canvas.clientWidth);
  };
  showFrame();
};
