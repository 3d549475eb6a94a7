// Paints the timeline's canvases.

import { activityColor, alarmColor, graphColor, grey, nameColor, smoothColor, themed, threadColor } from "./colors.js";
import { canvasById, clamp, matches, prepare, writeLabel } from "./dom.js";
import { state } from "./state.js";
import { laneBox } from "./timeline-layout.js";
import { duration, moment, reading } from "./units.js";

/** @import {LaneMarks, Place, Row, Source} from "./api.js" */
/** @import {Band} from "./timeline-layout.js" */
/** @import {Picture, Timeline} from "./timeline.js" */
/** @typedef {CanvasRenderingContext2D} Context */
/** @typedef {{left: number, right: number, index: number, label: number, count: number, fill: number, at: number}} Mark */

const STRIP_HEIGHT = 29;
const TICK_SPACING = 110;
const NARROWEST_LABEL = 24;
/** Spans of this width end in a gap, to tell them from the next. */
const NARROWEST_GAPPED = 4;
const SHORTEST_BAR = 4;
const ARROWHEAD = 7;
const NUMBERS_PER_MARK = 6;
const STEPS_PER_PIXEL = 4;

/** Visits a lane's marks where they lie now, which is elsewhere if the view has moved since they were asked for.
 * The same object is passed each time.
 * @param {Timeline} timeline @param {Picture} picture @param {LaneMarks} lane @param {(mark: Mark) => void} visit
 * @returns {void} */
export function visitMarks(timeline, { asked }, { marks }, visit) {
  const shift = timeline.x(asked.start);
  const scale = (timeline.x(asked.end) - shift) / asked.pixels / STEPS_PER_PIXEL;
  const mark = { left: 0, right: 0, index: 0, label: 0, count: 0, fill: 0, at: 0 };
  for (let at = 0; at < marks.length; at += NUMBERS_PER_MARK) {
    mark.left = Math.max(-2, shift + (marks[at] ?? 0) * scale);
    mark.right = Math.min(timeline.width + 2, shift + (marks[at + 1] ?? 0) * scale);
    mark.index = marks[at + 2] ?? 0;
    mark.label = marks[at + 3] ?? 0;
    mark.count = marks[at + 4] ?? 0;
    mark.fill = (marks[at + 5] ?? 0) / 100;
    mark.at = at / NUMBERS_PER_MARK;
    if (mark.right >= 0 && mark.left <= timeline.width) visit(mark);
  }
}

/** @param {Row} row @param {string} label @returns {string} */
function markColor({ source, frames }, label) {
  if (source === "gap") return alarmColor();
  if (frames) return label.startsWith("[jank]") ? alarmColor() : smoothColor();
  if (source === "state" || source === "wall")
    return activityColor(label, source === "wall" && label !== "Running" ? 6 : -6);
  if (source === "sample") return graphColor();
  if (source === "run" || source === "path") return threadColor(label);
  return state.find && !matches(label, state.find) ? grey(3) : nameColor(label);
}

/** @param {Timeline} timeline @returns {{step: number, times: number[]}} */
function ticks({ start, end, width }) {
  const least = Math.max(1, ((end - start) * TICK_SPACING * (end / (end - start) > 1e4 ? 1.3 : 1)) / width);
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least) ?? 1;
  const first = Math.ceil(start / step);
  return { step, times: Array.from({ length: Math.floor(end / step) - first + 1 }, (_, at) => (first + at) * step) };
}

/** @param {Context} context @param {number[]} levels @param {number} left @param {number} step
 * @param {number} bottom @param {number} height @returns {void} */
function drawLevels(context, levels, left, step, bottom, height) {
  const most = levels.reduce((most, level) => Math.max(most, level), 1);
  context.beginPath();
  context.moveTo(left, bottom);
  levels.forEach((level, at) => {
    const y = bottom - (level > 0 ? Math.max(1, (level / most) * height) : 0);
    context.lineTo(left + at * step, y);
    context.lineTo(left + (at + 1) * step, y);
  });
  context.lineTo(left + levels.length * step, bottom);
  context.fillStyle = graphColor();
  context.fill();
}

/** Crowded spans are as tall as the share of the time that they fill; slices keep their height, to show nesting.
 * @param {Context} context @param {Timeline} timeline @param {Picture} picture @param {LaneMarks} lane
 * @param {Band} band @param {Row} row @param {(label: number) => string} colorOf @returns {void} */
function drawSpans(context, timeline, picture, lane, band, { source }, colorOf) {
  const [top, height] = laneBox(band, lane.lane);
  const showsShare = ["run", "state", "wall", "sample"].includes(source);
  const least = picture.marks.buckets[1];
  // Neighbours that look alike are painted as one bar, which is most of them when zoomed out.
  const bar = { left: 0, right: 0, tall: 0, color: "" };
  let style = "";
  const paint = () => {
    if (bar.right <= bar.left) return;
    if (style !== bar.color) context.fillStyle = style = bar.color;
    context.fillRect(bar.left, top + height - bar.tall, bar.right - bar.left, bar.tall);
    bar.left = bar.right;
  };
  visitMarks(timeline, picture, lane, ({ left, right, label, count, fill }) => {
    const x = Math.round(left);
    const end = right - left < NARROWEST_GAPPED ? Math.ceil(right) : Math.round(right);
    const width = Math.max(end - x, count > 1 ? Math.ceil(least) : 1);
    // One span that covers a pixel is drawn whole, though it may not fill its bucket.
    const share = count > 1 ? fill : Math.min(1, fill * least);
    const name = picture.marks.labels[label] ?? "";
    const isResting = source === "state" && (name === "Sleeping" || name === "Idle");
    const tall = isResting ? 2 : showsShare ? Math.max(SHORTEST_BAR, Math.round(height * share)) : height;
    const color = colorOf(label);
    if (x > bar.right || x < bar.left || tall !== bar.tall || color !== bar.color) {
      paint();
      bar.left = bar.right = x;
      bar.tall = tall;
      bar.color = color;
    }
    bar.right = Math.max(bar.right, x + (right - left >= NARROWEST_GAPPED && count === 1 ? width - 1 : width));
    if (width < NARROWEST_LABEL || count > 1 || isResting) return;
    paint();
    context.fillStyle = style = themed("text");
    writeLabel(context, name, Math.max(x, 0) + 4, top + height / 2 + 0.5, width - 8 + Math.min(x, 0));
  });
  paint();
}

/** @param {Context} context @param {Timeline} timeline @param {Picture} picture @param {LaneMarks} lane
 * @param {Band} band @param {Row} row @returns {void} */
function drawCounter(context, timeline, picture, lane, band, { extent: [least, most], name, unit }) {
  const [top, height] = laneBox(band, 0);
  /** @param {number} value @returns {number} */
  const y = (value = 0) => Math.round(top + height - ((value - least) / (most - least || 1)) * (height - 1));
  const [area, line] = [new Path2D(), new Path2D()];
  visitMarks(timeline, picture, lane, ({ left, right, at }) => {
    const [low, high, last] = [y(lane.readings[3 * at]), y(lane.readings[3 * at + 1]), y(lane.readings[3 * at + 2])];
    const x = Math.round(left);
    const width = Math.max(1, Math.round(right) - x);
    area.rect(x, last, width, y(0) - last);
    line.rect(x, last - 1, width, 1.5);
    if (low !== high) line.rect(x, high, 2, low - high);
  });
  context.fillStyle = nameColor(name, 8);
  context.fill(area);
  context.fillStyle = nameColor(name, -12);
  context.fill(line);
  const scale = reading(most > 0 ? most : least, unit);
  context.fillStyle = themed("shade");
  context.fillRect(0, top, context.measureText(scale).width + 8, 13);
  context.fillStyle = themed("quiet");
  context.fillText(scale, 4, top + 7);
}

/** Tints the rows that lost data can have spoiled: its CPU's row most.
 * @param {Context} context @param {Timeline} timeline @param {Picture} picture @param {LaneMarks} lane
 * @param {Row} row @returns {void} */
function drawLosses(context, timeline, picture, lane, { cpu }) {
  context.fillStyle = alarmColor();
  for (const { top, height, row } of timeline.visible) {
    if (!row || row.source === "gap" || (row.cpu !== null && cpu !== null && row.cpu !== cpu)) continue;
    context.globalAlpha = row.cpu === null && cpu !== null ? 0.06 : 0.3;
    visitMarks(timeline, picture, lane, ({ left, right }) =>
      context.fillRect(left, top, Math.max(1, right - left), height),
    );
  }
  context.globalAlpha = 1;
}

/** @param {Context} context @param {Timeline} timeline @param {Picture} picture @returns {void} */
function drawPicture(context, timeline, picture) {
  const { marks, asked } = picture;
  /** @type {Map<Source | "frames", string[]>} */
  const colors = new Map();
  for (const lane of marks.lanes) {
    const [band, row] = [timeline.bandOfRow.get(lane.row), timeline.outline.rows[lane.row]];
    if (row?.source === "gap") drawLosses(context, timeline, picture, lane, row);
    if (!band || !row || lane.lane >= band.lanes) continue;
    const palette = row.frames ? "frames" : row.source;
    const known = colors.get(palette) ?? new Array(marks.labels.length);
    colors.set(palette, known);
    /** @param {number} label @returns {string} */
    const colorOf = (label) => (known[label] ??= markColor(row, marks.labels[label] ?? ""));
    if (row.source === "counter") drawCounter(context, timeline, picture, lane, band, row);
    else drawSpans(context, timeline, picture, lane, band, row, colorOf);
  }
  const shift = timeline.x(asked.start);
  const scale = (timeline.x(asked.end) - shift) / asked.pixels;
  for (const { top, height, index } of timeline.visible.filter((band) => !band.row && !band.open)) {
    const levels = marks.summaries[asked.groups.indexOf(index)] ?? [];
    drawLevels(
      context,
      levels,
      shift + marks.buckets[0] * scale,
      marks.buckets[1] * scale,
      top + height - 1,
      height - 5,
    );
  }
}

/** @param {Context} context @param {Timeline} timeline @param {[Place, Place]} ends @returns {void} */
function drawArrow(context, timeline, ends) {
  const [from, to] = ends.map((place) => {
    const box = timeline.boxOf(place);
    return box && { x: clamp(timeline.x(place.time), -1e4, 1e4), y: box[0] + box[1] / 2 };
  });
  if (!from || !to) return;
  const angle = Math.atan2(to.y - from.y, to.x - from.x);
  context.beginPath();
  context.moveTo(from.x, from.y);
  context.lineTo(to.x, to.y);
  context.stroke();
  context.beginPath();
  context.arc(from.x, from.y, 2.5, 0, 2 * Math.PI);
  context.moveTo(to.x, to.y);
  for (const side of [angle - 0.5, angle + 0.5]) {
    context.lineTo(to.x - ARROWHEAD * Math.cos(side), to.y - ARROWHEAD * Math.sin(side));
  }
  context.fill();
}

/** @param {Context} context @param {Timeline} timeline @returns {void} */
function drawSelection(context, timeline) {
  const { details } = timeline;
  if (!details) return;
  context.strokeStyle = context.fillStyle = themed("text");
  context.lineWidth = 1.5;
  const box = details.place && timeline.boxOf(details.place);
  const [left, right] = [
    Math.max(timeline.x(details.start), -4),
    Math.min(timeline.x(details.end), timeline.width + 4),
  ];
  if (box && right >= left) context.strokeRect(left - 0.5, box[0], Math.max(right - left, 2), box[1]);
  for (const ends of details.arrows) drawArrow(context, timeline, ends);
}

/** Dims what lies outside a stretch. @param {Context} context @param {number} left @param {number} right
 * @param {number} width @param {number} height @returns {void} */
function drawStretch(context, left, right, width, height) {
  [left, right] = [clamp(Math.round(left), -2, width + 2), clamp(Math.round(right), -2, width + 2)];
  context.fillStyle = themed("shade");
  context.fillRect(0, 0, left, height);
  context.fillRect(right, 0, width - right, height);
  context.fillStyle = themed("accent");
  context.fillRect(left - 1, 0, 1, height);
  context.fillRect(right, 0, 1, height);
}

/** @param {Timeline} timeline @returns {void} */
function drawStrips(timeline) {
  const { width, whole, duration: length, range } = timeline;
  const overview = prepare(canvasById("overview"), width, STRIP_HEIGHT);
  if (whole) {
    const [[first, step], scale] = [whole.marks.buckets, width / whole.asked.pixels];
    drawLevels(overview, whole.marks.summaries[0] ?? [], first * scale, step * scale, STRIP_HEIGHT, STRIP_HEIGHT - 4);
  }
  drawStretch(overview, (timeline.start / length) * width, (timeline.end / length) * width, width, STRIP_HEIGHT);

  const ruler = prepare(canvasById("ruler"), width, STRIP_HEIGHT);
  const { step, times } = ticks(timeline);
  for (const time of times) {
    ruler.fillStyle = themed("line");
    ruler.fillRect(Math.round(timeline.x(time)), 8, 1, STRIP_HEIGHT);
    ruler.fillStyle = themed("quiet");
    const [text, x] = [time === 0 ? "0" : moment(time, step), timeline.x(time) + 5];
    if (x + ruler.measureText(text).width <= width) ruler.fillText(text, x, 16);
  }
  if (!range) return;
  const [left, right] = [clamp(timeline.x(range[0]), 0, width), clamp(timeline.x(range[1]), 0, width)];
  const label = duration(range[1] - range[0]);
  const room = ruler.measureText(label).width + 14;
  const x = clamp((left + right - room) / 2, 0, width - room);
  ruler.clearRect(x - 6, 0, room + 12, STRIP_HEIGHT);
  ruler.fillStyle = themed("accent");
  ruler.fillRect(left, STRIP_HEIGHT - 3, right - left, 3);
  ruler.beginPath();
  ruler.roundRect(x, 6, room, 18, 9);
  ruler.fill();
  ruler.fillStyle = themed("ground");
  ruler.fillText(label, x + 7, 15.5);
}

/** @param {Timeline} timeline @returns {void} */
export function draw(timeline) {
  const { width, height, scroll, picture, range } = timeline;
  drawStrips(timeline);
  const context = prepare(canvasById("marks"), width, height);
  context.fillStyle = themed("grid");
  for (const time of ticks(timeline).times) context.fillRect(Math.round(timeline.x(time)), 0, 1, height);
  context.translate(0, -scroll);
  for (const { top, height, row } of timeline.visible) {
    context.fillStyle = themed("raised");
    if (!row) context.fillRect(0, top, width, height);
    context.fillStyle = themed(row ? "grid" : "line");
    context.fillRect(0, top + height - 1, width, 1);
  }
  if (picture) drawPicture(context, timeline, picture);
  drawSelection(context, timeline);
  context.translate(0, scroll);
  if (range) drawStretch(context, timeline.x(range[0]), timeline.x(range[1]), width, height);
}
