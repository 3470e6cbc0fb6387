"use strict";

// Text enters the page only through append, which never parses it.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const palette = ["#0f8f7e", "#7b5fd9", "#d1541f", "#2b7bd1", "#c2418c", "#9a8a10", "#69707a"];
const colourOf = run => palette[run % palette.length];
const brief = x => (x !== 0 && (Math.abs(x) < 1e-3 || Math.abs(x) >= 1e5) ? x.toExponential(1) : String(+x.toPrecision(3)));

const titles = {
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

function chart(name, runs, strength, onStep) {
  const [width, height, left, right, top, bottom] = [260, 140, 38, 250, 10, 120];
  const series = runs.map(run => run.curves[name] ?? []), smoothed = series.map(points => smooth(points, strength));
  let [last, low, high] = [2, Infinity, -Infinity];
  for (const [x, y] of series.flat()) [last, low, high] = [Math.max(last, x), Math.min(low, y), Math.max(high, y)];
  if (low > 0 && low < high / 2) low = 0;
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = low === 0 ? [0, 1] : [low - Math.abs(low) / 2, high + Math.abs(high) / 2];
  const toX = x => left + ((right - left) * x) / last, toY = y => bottom - ((bottom - top) * (y - low)) / (high - low);
  const line = (points, run, weight, opacity) => points.length > 0 && svg("path", {
    d: "M" + points.map(([x, y]) => `${toX(x).toFixed(1)} ${toY(y).toFixed(1)}`).join("L") + "h0",
    stroke: colourOf(run), "stroke-width": points.length === 1 ? 5 : weight, opacity,
  });
  const cursor = svg("line", { y1: top, y2: bottom, visibility: "hidden", style: "stroke: var(--faint)" });
  const plot = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${name} by step` },
    ticks(low, high).map(y => [svg("line", { x1: left, x2: right, y1: toY(y), y2: toY(y) }), svg("text", { x: left - 5, y: toY(y) + 3, "text-anchor": "end" }, brief(y))]),
    ticks(0, last).filter(Number.isInteger).map(x => svg("text", { x: toX(x), y: height - 6, "text-anchor": "middle" }, x)),
    series.map((points, run) => line(points, run, 1, 0.2)), smoothed.map((points, run) => line(points, run, 2, 1)), cursor);

  const caption = html("figcaption");
  const read = step => caption.replaceChildren(html("b", { title: name }, titles[name] ?? name), step ? html("small", {}, `step ${step}`) : "",
    ...(step ? series : smoothed).map((points, run) => {
      const point = step ? points.findLast(([x]) => x <= step) : points.at(-1);
      return point ? html("span", { style: `color: ${colourOf(run)}` }, brief(point[1])) : "";
    }));
  const stepAt = event => {
    const box = plot.getBoundingClientRect(), x = ((event.clientX - box.left) / box.width) * width;
    return Math.min(Math.max(Math.round(((x - left) / (right - left)) * last), 1), last);
  };
  plot.onpointermove = event => {
    fill(cursor, { x1: toX(stepAt(event)), x2: toX(stepAt(event)), visibility: "visible" }, []);
    read(stepAt(event));
  };
  plot.onpointerleave = () => read(0, cursor.setAttribute("visibility", "hidden"));
  plot.onclick = event => onStep(stepAt(event));
  read(0);
  return html("figure", {}, caption, plot);
}
