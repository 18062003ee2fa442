// Replaces each signal's still picture with a plot that can be zoomed down to single samples.
//
// The unit is the user's own text. So all text is set as `textContent`, and never parsed as markup.
"use strict";

const STRETCHES = 1000; // A view with more than twice this many samples shows each stretch's extremes.
const CLOSE_UP = 40; // The samples on each side of an event.
const MOST_MARKED = 4 * CLOSE_UP; // A view with no more samples than this has a dot on each.

// These sizes are in pixels.
const MARGIN = { top: 26, right: 12, bottom: 40 }; // The left one depends on the ticks' labels.
const FONT_SIZE = 12;
const DIGIT_WIDTH = 7.5;
const SHORTEST_DRAG = 8; // A shorter movement is a tap.
const DOUBLE_TAP = { pixels: 24, milliseconds: 500 };

const INK = "#1c2530";
const GRID = "#e6eaee";
const ZERO_LINE = "#aab4be";
const STYLES = {
  measured: { color: "#7f8c99", width: 2.2, hasDots: true },
  model: { color: "#c8401e", width: 1.1, hasDots: false },
  residual: { color: "#1f5fa8", width: 0.9, hasDots: true },
};
// Each panel's `top` and `bottom` are shares of the plot's height.
const PANELS = [
  { names: ["measured", "model"], top: 0, bottom: 0.64 },
  { names: ["residual"], top: 0.71, bottom: 1 },
];

// Samples

function decode(text, Type) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Type(bytes.buffer);
}

// Undoes the encoding of `zoom.py`.
function readSignal(figure) {
  const samples = JSON.parse(figure.querySelector("script").textContent);
  const residual = decode(samples.residual, Float32Array);
  const measured = Float64Array.from(decode(samples.measured, Float32Array), (value) => value + samples.offset);
  const model = measured.map((value, row) => value - residual[row]);
  return { unit: samples.unit, times: decode(samples.times, Float64Array), measured, model, residual };
}

// The first row whose time is not before `time`.
function rowAt(times, time) {
  let low = 0;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

function nearestRow(times, time) {
  const after = Math.min(rowAt(times, time), times.length - 1);
  const before = Math.max(after - 1, 0);
  return time - times[before] < times[after] - time ? before : after;
}

function rowOfLargest(count, sizeAt) {
  let best = 0;
  let largest = -1;
  for (let row = 1; row < count; row++) {
    if (sizeAt(row) > largest) {
      best = row;
      largest = sizeAt(row);
    }
  }
  return best;
}

// The points to draw of the rows from `first` up to `end`. No spike is lost, and NaN is a gap.
function envelope(times, values, first, end) {
  const size = Math.ceil((end - first) / STRETCHES);
  const points = { x: [], y: [] };
  for (let start = first; start < end; start += size) {
    let lowest = start;
    let highest = start;
    for (let row = start; row < Math.min(start + size, end); row++) {
      if (values[row] < values[lowest] || Number.isNaN(values[lowest])) lowest = row;
      if (values[row] >= values[highest] || Number.isNaN(values[highest])) highest = row;
    }
    for (const row of new Set([Math.min(lowest, highest), Math.max(lowest, highest)])) {
      points.x.push(times[row]);
      points.y.push(values[row]);
    }
  }
  return points;
}

// What is seen of a signal in a `range` of time. One more sample on each side takes the lines to the edges.
function viewOf(signal, range) {
  const first = Math.max(rowAt(signal.times, range[0]) - 1, 0);
  const end = Math.min(rowAt(signal.times, range[1]) + 1, signal.times.length);
  const lines = {};
  for (const name of Object.keys(STYLES)) lines[name] = envelope(signal.times, signal[name], first, end);
  return { range, lines, isClose: end - first <= MOST_MARKED };
}

// Axes

// The linear map that takes the ends of the range `from` to those of `to`.
function scale(from, to) {
  return (value) => to[0] + ((value - from[0]) / (from[1] - from[0])) * (to[1] - to[0]);
}

// A range with a margin round the finite `values`. It has a width even if they are all one, or none.
function rangeAround(values) {
  const finite = values.filter(Number.isFinite);
  if (finite.length === 0) return [-1, 1];
  const low = Math.min(...finite);
  const high = Math.max(...finite);
  const margin = Math.max(0.06 * (high - low), 1e-9 * Math.abs(high)) || 1;
  return [low - margin, high + margin];
}

function withMinus(text) {
  return text.replace("-", "\u2212");
}

// Writes `value` down to the digit for 10 to the power `place`.
function plainLabel(value, place) {
  return withMinus(value.toFixed(Math.min(Math.max(-place, 0), 100)));
}

// The same, but with a power of ten if the `size` of the axis's values is far from 1.
function scientificLabel(value, place, size) {
  const power = Math.floor(Math.log10(size));
  if (-4 < power && power < 6) return plainLabel(value, place);
  if (value === 0) return "0";
  const exponent = String(power).replace("-", "⁻").replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]);
  return `${plainLabel(value / 10 ** power, place - power)}×10${exponent}`;
}

// The multiples of 1, 2 or 5 times a power of ten that cut a range into at `most` so many parts.
function ticks([low, high], most, label) {
  const shortest = (high - low) / most;
  const place = Math.ceil(Math.log10(shortest / 5));
  const step = 10 ** place * ([1, 2].find((factor) => factor * 10 ** place >= shortest) ?? 5);
  const size = Math.max(Math.abs(low), Math.abs(high));
  const found = [];
  for (let index = 0; index <= most; index++) {
    const value = (Math.ceil(low / step) + index) * step;
    if (value <= high) found.push({ value, text: label(value, place, size) });
  }
  return found;
}

function widestLabel(someTicks) {
  return DIGIT_WIDTH * Math.max(0, ...someTicks.map((tick) => tick.text.length));
}

// As many ticks as there is room for. Their labels grow as the view narrows, and if the clock began long ago.
function timeTicks(range, width) {
  const room = widestLabel(ticks(range, 10, plainLabel)) + 16;
  return ticks(range, Math.min(Math.max(width / room, 2), 12), plainLabel);
}

// Drawing. Styles are attributes and not CSS, so that a saved picture has them too.

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function drawLine(parent, name, points, toX, toY, isClose) {
  const { color, width, hasDots } = STYLES[name];
  const group = add(parent, "g", { class: name });
  let path = "";
  let isAfterGap = true;
  points.y.forEach((value, index) => {
    if (Number.isNaN(value)) {
      isAfterGap = true;
      return;
    }
    const x = toX(points.x[index]).toFixed(1);
    const y = toY(value).toFixed(1);
    path += `${isAfterGap ? "M" : "L"}${x} ${y}`;
    isAfterGap = false;
    if (isClose && hasDots) add(group, "circle", { cx: x, cy: y, r: width + 0.5, fill: color });
  });
  add(group, "path", { d: path, fill: "none", stroke: color, "stroke-width": width, "stroke-linejoin": "round" });
}

function drawLegend(svg, left) {
  let x = left;
  for (const [name, { color }] of Object.entries(STYLES)) {
    add(svg, "path", { d: `M${x} 12h16`, stroke: color, "stroke-width": 2 });
    add(svg, "text", { x: x + 20, y: 16 }, name);
    x += 28 + DIGIT_WIDTH * name.length;
  }
}

// A panel's place in a plot of this `height`, and its vertical axis.
function layOut(panel, view, height) {
  const toPixels = scale([0, 1], [MARGIN.top, height - MARGIN.bottom]);
  const top = toPixels(panel.top);
  const bottom = toPixels(panel.bottom);
  const range = rangeAround(panel.names.flatMap((name) => view.lines[name].y));
  const most = Math.max((bottom - top) / 28, 5); // With five parts, at least two ticks are in range.
  return { names: panel.names, top, bottom, toY: scale(range, [bottom, top]), ticks: ticks(range, most, scientificLabel) };
}

function drawPanel(svg, { names, top, bottom, toY, ticks: valueTicks }, timeAxis, view, unit) {
  const { left, right, toX } = timeAxis;
  for (const { value } of timeAxis.ticks) add(svg, "path", { d: `M${toX(value)} ${top}V${bottom}`, stroke: GRID });
  for (const { value, text } of valueTicks) {
    add(svg, "path", { d: `M${left} ${toY(value)}H${right}`, stroke: value === 0 ? ZERO_LINE : GRID });
    add(svg, "text", { class: "value-tick", x: left - 5, y: toY(value) + 4, "text-anchor": "end" }, text);
  }
  const upright = `translate(${FONT_SIZE} ${(top + bottom) / 2}) rotate(-90)`;
  add(svg, "text", { class: "unit", transform: upright, "text-anchor": "middle" }, unit);
  // An inner `svg` cuts off what lies outside it.
  const box = { x: left, y: top, width: right - left, height: bottom - top };
  const area = add(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
  add(area, "rect", { ...box, class: "area", fill: "none", stroke: GRID });
  for (const name of names) drawLine(area, name, view.lines[name], toX, toY, view.isClose);
}

// Draws a view in `svg`, and returns the pixels at which its time axis begins and ends.
function drawView(svg, view, unit, width, height) {
  svg.replaceChildren();
  svg.setAttribute("width", width);
  svg.setAttribute("height", height);
  add(svg, "rect", { width, height, fill: "white" });

  const panels = PANELS.map((panel) => layOut(panel, view, height));
  const left = 2 * FONT_SIZE + widestLabel(panels.flatMap((panel) => panel.ticks));
  const right = width - MARGIN.right;
  const timeAxis = { left, right, toX: scale(view.range, [left, right]), ticks: timeTicks(view.range, right - left) };
  for (const panel of panels) drawPanel(svg, panel, timeAxis, view, unit);

  for (const tick of timeAxis.ticks) {
    const x = timeAxis.toX(tick.value);
    if (x + widestLabel([tick]) / 2 > width) continue; // It would be cut off.
    add(svg, "text", { class: "time-tick", x, y: height - MARGIN.bottom + 16, "text-anchor": "middle" }, tick.text);
  }
  add(svg, "text", { x: (left + right) / 2, y: height - 6, "text-anchor": "middle" }, "time (s)");
  drawLegend(svg, Math.min(left, 4 * FONT_SIZE));
  return [left, right];
}

async function savePicture(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = 2 * image.width;
  canvas.height = 2 * image.height;
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  const link = document.createElement("a");
  link.download = "signal.png";
  link.href = canvas.toDataURL("image/png");
  link.click();
}

// One signal's plot, in the element `chart`, which keeps the present `view`.

class Plot {
  constructor(chart, signal) {
    this.chart = chart;
    this.signal = signal;
    this.svg = add(chart, "svg", { "font-family": "system-ui, sans-serif", "font-size": FONT_SIZE, fill: INK });
    this.marker = chart.querySelector(".marker");
    this.readout = chart.querySelector(".readout");
    const first = signal.times[0];
    const last = signal.times.at(-1);
    this.whole = first < last ? [first, last] : [first - 1, last + 1];
    chart.view = viewOf(signal, this.whole);
    // This draws it at first, when a folded section opens, and when the window changes.
    new ResizeObserver(() => this.draw()).observe(chart);
  }

  draw() {
    const { clientWidth, clientHeight, view } = this.chart;
    this.clearMarks();
    if (clientWidth > 0) this.edges = drawView(this.svg, view, this.signal.unit, clientWidth, clientHeight);
  }

  // Shows a range of time, moved and cut to lie within the record.
  show([low, high]) {
    const [first, last] = this.whole;
    // Much narrower than this, the rounding of the times would put the ticks out of place.
    const narrowest = Math.max(1e-9 * (last - first), 1e-14 * Math.max(Math.abs(first), Math.abs(last)));
    const width = Math.max(high - low, narrowest);
    const start = Math.max(Math.min(low, last - width), first);
    this.chart.view = viewOf(this.signal, width < last - first ? [start, start + width] : this.whole);
    this.draw();
  }

  // Shows the range between two shares of the present one.
  showShares(from, to) {
    this.show([from, to].map(scale([0, 1], this.chart.view.range)));
  }

  showAround(row) {
    const { times } = this.signal;
    this.show([times[Math.max(row - CLOSE_UP, 0)], times[Math.min(row + CLOSE_UP, times.length - 1)]]);
  }

  // The pixel along the time axis that is nearest to a pointer.
  pixelOf(event) {
    const x = event.clientX - this.chart.getBoundingClientRect().left;
    return Math.min(Math.max(x, this.edges[0]), this.edges[1]);
  }

  timeAt(pixel) {
    return scale(this.edges, this.chart.view.range)(pixel);
  }

  markBetween(one, other) {
    this.clearMarks();
    this.marker.hidden = false;
    this.marker.style.left = `${Math.min(one, other)}px`;
    this.marker.style.width = `${Math.abs(one - other)}px`;
  }

  // Marks the sample that is nearest to a pixel, and gives its values.
  markSample(pixel) {
    const row = nearestRow(this.signal.times, this.timeAt(pixel));
    const time = this.signal.times[row];
    const x = scale(this.chart.view.range, this.edges)(time);
    this.clearMarks();
    if (x < this.edges[0] || x > this.edges[1]) return;
    this.markBetween(x, x);
    const lines = [`${withMinus(String(Number(time.toPrecision(15))))} s`];
    for (const name of Object.keys(STYLES)) {
      const value = this.signal[name][row];
      if (!Number.isNaN(value)) lines.push(`${name} ${withMinus(value.toPrecision(6))} ${this.signal.unit}`);
    }
    this.readout.textContent = lines.join("\n");
    this.readout.hidden = false;
    const isOnTheRight = x > this.chart.clientWidth / 2;
    const beside = isOnTheRight ? x - 8 - this.readout.offsetWidth : x + 8;
    this.readout.style.left = `${Math.max(beside, 0)}px`;
  }

  clearMarks() {
    this.marker.hidden = true;
    this.readout.hidden = true;
    this.readout.style.left = "0";
  }
}

// A drag zooms, a double click or tap goes back, and a hover or a tap reads a sample.
// Pointer events serve a mouse and a finger alike. The chart's `touch-action` leaves scrolling to the browser.
function followPointer(plot) {
  const { chart } = plot;
  let pressedAt = null;
  let lastTap = null;

  function tap(pixel, time) {
    const isDouble =
      lastTap !== null && time - lastTap.time < DOUBLE_TAP.milliseconds && Math.abs(pixel - lastTap.pixel) < DOUBLE_TAP.pixels;
    lastTap = isDouble ? null : { pixel, time };
    if (isDouble) plot.show(plot.whole);
    else plot.markSample(pixel);
  }

  chart.addEventListener("pointerdown", (event) => {
    if (!event.isPrimary || event.button !== 0) return;
    pressedAt = plot.pixelOf(event);
    chart.setPointerCapture(event.pointerId); // A drag may end outside the plot.
  });
  chart.addEventListener("pointermove", (event) => {
    if (!event.isPrimary || !plot.edges) return;
    if (pressedAt === null) plot.markSample(plot.pixelOf(event));
    else plot.markBetween(pressedAt, plot.pixelOf(event));
  });
  chart.addEventListener("pointerup", (event) => {
    if (!event.isPrimary || pressedAt === null) return;
    const releasedAt = plot.pixelOf(event);
    const left = Math.min(pressedAt, releasedAt);
    const right = Math.max(pressedAt, releasedAt);
    pressedAt = null;
    if (right - left < SHORTEST_DRAG) tap(releasedAt, event.timeStamp);
    else plot.show([plot.timeAt(left), plot.timeAt(right)]);
  });
  chart.addEventListener("pointercancel", () => {
    pressedAt = null;
    plot.clearMarks();
  });
  chart.addEventListener("pointerleave", (event) => {
    if (event.pointerType !== "touch") plot.clearMarks(); // A finger leaves as soon as it has tapped.
  });
}

function makeZoomable(figure) {
  const signal = readSignal(figure);
  const { times, measured, residual } = signal;
  figure.classList.add("zoomable");
  const plot = new Plot(figure.querySelector(".chart"), signal);
  followPointer(plot);

  const actions = {
    impact: () => plot.showAround(rowOfLargest(times.length, (row) => Math.abs(measured[row] - measured[row - 1]))),
    residual: () => plot.showAround(rowOfLargest(times.length, (row) => Math.abs(residual[row]))),
    whole: () => plot.show(plot.whole),
    closer: () => plot.showShares(0.25, 0.75),
    wider: () => plot.showShares(-0.5, 1.5),
    earlier: () => plot.showShares(-0.5, 0.5),
    later: () => plot.showShares(0.5, 1.5),
    save: () => savePicture(plot.svg),
  };
  for (const button of figure.querySelectorAll("button[data-action]")) {
    button.addEventListener("click", actions[button.dataset.action]);
  }
}

document.querySelectorAll("figure.signal").forEach(makeZoomable);
