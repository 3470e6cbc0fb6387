"use strict";

// Text enters the page only through append, which never parses it.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}
const $ = id => document.getElementById(id);
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const palette = ["#0f8f7e", "#7b5fd9", "#d1541f", "#2b7bd1", "#c2418c", "#9a8a10", "#69707a"];
const colourOf = run => palette[run % palette.length];
const brief = x => (x !== 0 && (Math.abs(x) < 1e-3 || Math.abs(x) >= 1e5) ? x.toExponential(1) : String(+x.toPrecision(3)));
const nearest = (numbers, x) => numbers.reduce((best, n) => (Math.abs(n - x) < Math.abs(best - x) ? n : best), numbers[0]);

const titles = {
  __proto__: null,
  reward: "Reward", em: "Exact match", "eval/em": "Held-out exact match", searches: "Searches", recall: "Gold recall",
  entropy: "Entropy", format_rate: "Well formed", kl: "KL from the start", loss: "Loss", gradient_norm: "Gradient norm",
};

// A mean over a window that is centred, so that the curve does not lag.
function smooth(points, strength) {
  const half = Math.floor((points.length * strength) / 200), sums = [0];
  for (const [, y] of points) sums.push(sums.at(-1) + y);
  return points.map(([x], i) => {
    const from = Math.max(i - half, 0), to = Math.min(i + half + 1, points.length);
    return [x, (sums[to] - sums[from]) / (to - from)];
  });
}

function ticks(low, high) {
  const rough = (high - low) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find(m => m * power >= rough * 0.999), first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

const frame = { width: 260, height: 140, left: 38, right: 250, top: 10, bottom: 120 };

function scalesOf(points) {
  const { left, right, top, bottom } = frame;
  let [last, low, high] = [2, Infinity, -Infinity];
  for (const [x, y] of points) [last, low, high] = [Math.max(last, x), Math.min(low, y), Math.max(high, y)];
  if (points.length === 0) [low, high] = [0, 1];
  if (low > 0 && low < high / 2) low = 0;
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = low === 0 ? [0, 1] : [low - Math.abs(low) / 2, high + Math.abs(high) / 2];
  return { last, low, high, toX: x => left + ((right - left) * x) / last, toY: y => bottom - ((bottom - top) * (y - low)) / (high - low) };
}

function plotOf(series, strength, { last, low, high, toX, toY }) {
  const line = (points, run, weight, opacity) => points.length > 0 && svg("path", {
    d: "M" + points.map(([x, y]) => `${toX(x).toFixed(1)} ${toY(y).toFixed(1)}`).join("L") + "h0",
    stroke: colourOf(run), "stroke-width": points.length === 1 ? 5 : weight, opacity,
  });
  return svg("g", {},
    ticks(low, high).map(y => [
      svg("line", { x1: frame.left, x2: frame.right, y1: toY(y), y2: toY(y) }),
      svg("text", { x: frame.left - 5, y: toY(y) + 3, "text-anchor": "end" }, brief(y)),
    ]),
    ticks(0, last).filter(Number.isInteger).map(x => svg("text", { x: toX(x), y: frame.height - 6, "text-anchor": "middle" }, x)),
    series.map((points, run) => line(points, run, 1, 0.2)),
    series.map((points, run) => line(smooth(points, strength), run, 2, 1)));
}

// The logged values, never the smoothed ones: each run's at a step or, with no step, its latest.
function readingOf(series, step) {
  const points = series.map(logged => (step ? logged.find(([x]) => x === step) : logged.at(-1)));
  const steps = new Set(points.filter(Boolean).map(([x]) => x));
  const label = steps.size === 0 ? "not logged" : steps.size === 1 ? `step ${[...steps][0]}` : "latest";
  return [html("small", {}, label), ...points.map((point, run) =>
    html("span", { style: `color: ${colourOf(run)}` }, point ? brief(point[1]) : "–", point && steps.size > 1 && html("small", {}, ` at ${point[0]}`)))];
}

// A chart keeps its elements when it is drawn again, and so its focus and its cursor.
class Chart {
  constructor(name, onStep, onRemove) {
    this.name = name;
    this.cursorStep = 0;
    this.reading = html("div", { class: "reading" });
    this.cursor = svg("line", { y1: frame.top, y2: frame.bottom, style: "stroke: var(--faint)" });
    this.plot = svg("svg", { viewBox: `0 0 ${frame.width} ${frame.height}`, tabindex: 0, role: "slider", "aria-label": `${name} by step` });
    const remove = html("button", { "aria-label": `Remove ${name}`, title: "Remove" }, "×");
    remove.onclick = onRemove;
    this.figure = html("figure", {}, html("figcaption", {}, html("b", { title: name }, titles[name] ?? name), remove), this.reading, this.plot);

    // A click's own position is rounded to a whole pixel, which can be another step than the cursor's.
    let pointed = 0;
    this.plot.onpointermove = this.plot.onpointerdown = event => {
      pointed = this.stepNear(event.clientX);
      this.moveTo(pointed);
    };
    this.plot.onclick = () => pointed && onStep(pointed);
    this.plot.onpointerleave = event => event.pointerType === "mouse" && this.moveTo(0);
    this.plot.onblur = () => this.moveTo(0);
    this.plot.onkeydown = event => this.press(event, onStep);
  }

  draw(runs, strength) {
    this.series = runs.map(run => (Object.hasOwn(run.curves, this.name) ? run.curves[this.name] : []));
    this.steps = [...new Set(this.series.flat().map(([x]) => x))].sort((a, b) => a - b);
    this.scales = scalesOf(this.series.flat());
    this.plot.replaceChildren(plotOf(this.series, strength, this.scales), this.cursor);
    this.moveTo(this.steps.includes(this.cursorStep) ? this.cursorStep : 0);
  }

  stepNear(clientX) {
    const box = this.plot.getBoundingClientRect(), x = ((clientX - box.left) / box.width) * frame.width;
    return nearest(this.steps, ((x - frame.left) / (frame.right - frame.left)) * this.scales.last) ?? 0;
  }

  moveTo(step) {
    this.cursorStep = step;
    const x = this.scales.toX(step);
    fill(this.cursor, { x1: x, x2: x, visibility: step ? "visible" : "hidden" }, []);
    this.reading.replaceChildren(...readingOf(this.series, step));
    const said = [...this.reading.children].map(part => part.textContent).join(", ");
    fill(this.plot, { "aria-valuenow": step || (this.steps.at(-1) ?? 0), "aria-valuemax": this.scales.last, "aria-valuetext": said }, []);
  }

  press(event, onStep) {
    const last = this.steps.length - 1, at = this.cursorStep ? this.steps.indexOf(this.cursorStep) : last;
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, PageDown: at - 10, PageUp: at + 10, Home: 0, End: last, Enter: at }[event.key];
    if (to === undefined || last < 0) return;
    event.preventDefault();
    this.moveTo(this.steps[Math.min(Math.max(to, 0), last)]);
    if (event.key === "Enter") onStep(this.cursorStep);
  }
}
