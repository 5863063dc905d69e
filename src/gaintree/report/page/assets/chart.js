// A line chart. Its positions arrive already scaled to run from 0 to 1, with their labels.

import { clamp, html, svg, withAttributes } from "./dom.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -1e9, End: 1e9 };

/** With `onDrag`, the chart is a slider: its mark can be dragged, or moved with the arrow keys. */
export function makeLineChart(chart, width, height, onDrag) {
  const longest = Math.max(...chart.yTicks.map(([, text]) => text.length));
  const [left, right, top, bottom] = [10 + 7 * longest, width - 16, 10, height - 36];
  const toPixelX = (x) => left + x * (right - left);
  const toPixelY = (y) => bottom - y * (bottom - top);
  const points = (ys) => ys.map((y, i) => `${toPixelX(chart.x[i])},${toPixelY(y)}`);
  const anchor = (x) => (x < 0.05 ? "start" : x > 0.95 ? "end" : "middle");

  const cursor = svg("circle", { class: "cursor", r: 4.5 });
  const caption = html("figcaption", {});
  const moveCursor = (i) => {
    withAttributes(cursor, { cx: toPixelX(chart.x[i]), cy: toPixelY(chart.lines[0].y[i]) });
    caption.textContent = chart.captions[i];
  };
  const findNearestIndex = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const distance = (i) =>
      Math.abs(toPixelX(chart.x[i]) - ((event.clientX - box.left) * width) / box.width);
    return [...chart.x.keys()].reduce((best, i) => (distance(i) < distance(best) ? i : best));
  };
  const marker = svg("line", { class: "marked", y1: top, y2: bottom });
  let marked;
  const mark = (i) => {
    marked = i;
    withAttributes(marker, { x1: toPixelX(chart.x[i]), x2: toPixelX(chart.x[i]) });
    if (onDrag)
      withAttributes(drawing, { "aria-valuenow": i, "aria-valuetext": chart.captions[i] });
    moveCursor(i);
  };
  const dragTo = (i) => {
    if (i === marked) return;
    mark(i);
    onDrag(i);
  };
  const imageAttributes = {
    role: "img",
    "aria-label": `${chart.xName}. ${chart.captions[chart.marked]}`,
    onpointermove: (event) => moveCursor(findNearestIndex(event)),
    onpointerleave: () => moveCursor(marked),
  };
  const sliderAttributes = {
    role: "slider",
    tabindex: 0,
    "aria-label": chart.xName,
    "aria-valuemax": chart.x.length - 1,
    onpointerdown: (event) => {
      drawing.setPointerCapture(event.pointerId);
      dragTo(findNearestIndex(event));
    },
    onpointermove: (event) =>
      drawing.hasPointerCapture(event.pointerId) && dragTo(findNearestIndex(event)),
    onkeydown: (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      dragTo(clamp(marked + STEPS[event.key], 0, chart.x.length - 1));
    },
  };
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, ...(onDrag ? sliderAttributes : imageAttributes) },
    chart.yTicks.map(([y, text]) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: toPixelY(y), y2: toPixelY(y) }),
      svg("text", { x: left - 6, y: toPixelY(y) + 4, "text-anchor": "end" }, text),
    ]),
    chart.xTicks.map(([x, text]) =>
      svg("text", { x: toPixelX(x), y: bottom + 16, "text-anchor": anchor(x) }, text),
    ),
    svg("text", { x: toPixelX(0.5), y: height - 4, "text-anchor": "middle" }, chart.xName),
    svg("polygon", {
      class: "band",
      points: [...points(chart.band[0]), ...points(chart.band[1]).reverse()],
    }),
    marker,
    chart.lines.map((line) => svg("polyline", { class: line.name, points: points(line.y) })),
    cursor,
  );
  mark(chart.marked);
  return Object.assign(html("figure", { class: "chart" }, drawing, caption), { mark });
}
