// Draws bodies' outlines on the measured images, a frame at a time.

const OUTLINE_COLOURS = ["#ffd21f", "#29e0ff", "#ff5c8a", "#7dff5c", "#ff9626", "#c59bff"];
// The canvas has at least so many pixels along its longer side, so that a dot is finer than the image's pixels.
const OUTLINE_CANVAS_SIDE = 1200, DOT_RADIUS = 1.7;

const outlineColour = (body) => OUTLINE_COLOURS[body % OUTLINE_COLOURS.length];

function readOutline(element) {
  const [frame, view, body] = parseNumbers(element.dataset.place);
  return {frame, view, body, verdict: element.dataset.verdict, points: decodeDoubles(element.dataset.points)};
}

function paintWithOutlines(canvas, stack, frame, outlines) {
  const image = Object.assign(document.createElement("canvas"), {width: stack.width, height: stack.height});
  paint(image, stack, frame, {});
  const scale = Math.ceil(OUTLINE_CANVAS_SIDE / Math.max(stack.width, stack.height));
  Object.assign(canvas, {width: scale * stack.width, height: scale * stack.height});
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  for (const {body, points} of outlines) {
    context.fillStyle = outlineColour(body);
    for (let i = 0; i < points.length; i += 2) {
      context.beginPath();
      context.arc(scale * (points[i] + 0.5), scale * (points[i + 1] + 0.5), DOT_RADIUS * canvas.width / OUTLINE_CANVAS_SIDE + 1, 0, 2 * Math.PI);
      context.fill();
    }
  }
}

// Each view has two stacks: what was measured, and the bodies alone.
drawers.outlines = (figure) => {
  const stacks = stacksIn(figure);
  const names = figure.dataset.names.split(" ");
  const outlines = [...figure.querySelectorAll("span[data-place]")].map(readOutline);
  const measured = stacks.filter((_, i) => i % 2 === 0);
  const predicted = stacks.filter((_, i) => i % 2 === 1);
  const row = addElement(figure, "div", {class: "panels"});
  const panels = measured.map((stack) => addStackPanel(row, stack));
  for (const panel of panels)
    panel.box.style.maxWidth = `${Math.min(measured[0].aspect, 1) * 85}vh`;
  const verdicts = addElement(figure, "div");
  const controls = addElement(figure, "div", {class: "controls"});
  const layers = ["outlines", "image", "bodies alone"];
  const draw = () => {
    const frame = slider.valueAsNumber;
    const own = outlines.filter((outline) => outline.frame === frame);
    const shown = layers[layer.valueAsNumber];
    for (const [view, panel] of panels.entries())
      paintWithOutlines(panel.canvas, (shown === "bodies alone" ? predicted : measured)[view], frame,
                        own.filter((outline) => shown === "outlines" && outline.view === view));
    verdicts.replaceChildren();
    addLegend(verdicts, own.filter(({view}) => view === 0)
                           .map(({body, verdict}) => [`${names[body]}: ${verdict}`, outlineColour(body)]));
  };
  const slider = addFrameSlider(controls, measured[0], 0, draw);
  const layer = addSlider(controls, {name: "show", last: layers.length - 1, start: 0, format: (i) => layers[i], onChange: draw});
  draw();
};
