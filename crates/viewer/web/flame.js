// The flame graph, drawn from the root down.

import { feed, isExported } from "./api.js";
import { activityColor, alarmColor, changeColor, grey, matchColor, moduleColor, nameColor, themed } from "./colors.js";
import * as dom from "./dom.js";
import { shortName } from "./names.js";
import { SCOPE_KEYS, go, scope, state, update, watch } from "./state.js";
import { emptyScope, hasSource, offer, unitOf } from "./toolbar.js";
import { amount, count, percent, relative, signed } from "./units.js";

/** @import {Figures, Flame, Overview} from "./api.js" */

/**
 * @typedef {{depth: number, left: number, width: number, name: string, module: string, activity: string,
 *   figures: Figures, parent: Frame | undefined}} Frame
 */

const ROW = 19;
const MARGIN = 6;
const NARROWEST_FRAME = 2;
const NARROWEST_LABEL = 22;
/** The usual width of a letter in a label. */
const LETTER = 5.6;
const INLINED_FADE = 11;
const MOST_LEGEND_ENTRIES = 8;
const CUT_STACK = "[cut stack]";

/** @param {Flame} answer @returns {Frame[]} */
function unpack({ bars, names, activities }) {
  /** @type {Frame[]} */
  const path = [];
  return bars.map(([depth, left, width, name, module, activity, figures]) => {
    const texts = { name: names[name] ?? "", module: names[module] ?? "", activity: activities[activity] ?? "" };
    return (path[depth] = { depth, left, width, figures, parent: path[depth - 1], ...texts });
  });
}

/** @param {Frame} frame @returns {Frame[]} The frames from below the root down to this one. */
function pathTo(frame) {
  const path = [];
  for (let step = frame; step.parent; step = step.parent) path.push(step);
  return path.reverse();
}

class FlameGraph {
  /** @type {Frame[]} */
  frames = [];
  /** What was last drawn, with its left edge and width in pixels. @type {{frame: Frame, x: number, width: number}[]} */
  drawn = [];
  /** Marks the frame under the pointer, so that moving it paints no graph. */
  outline = dom.make("div", { id: "flame-outline", hidden: true });
  /** @type {string[]} */
  activities = [];
  /** What the frames were asked for with. */
  asked = { search: "", inverted: false, focus: /** @type {string[]} */ ([]) };
  isPartial = false;
  coloring = "";
  scroller = dom.byId("flame-scroller");
  canvas = dom.canvasById("flame-canvas");
  redraw = dom.oncePerFrame(() => this.draw());

  /** @param {Overview} overview */
  constructor(overview) {
    this.overview = overview;
    this.scroller.append(this.outline);
  }

  /** @param {Flame} answer @param {FlameGraph["asked"]} asked @returns {void} */
  show(answer, asked) {
    const { search } = (this.asked = asked);
    [this.frames, this.activities, this.isPartial] = [unpack(answer), answer.activities, isExported && answer.pruned];
    const whole = this.frames[0]?.width ?? 0;
    dom.cover("flame-message", whole === 0 ? emptyScope() : "");
    // An exported page has only the frames that it can draw to add up.
    const matched = isExported ? this.visibleMatches(search) : answer.matched;
    const bound = this.isPartial ? "at least " : "";
    dom.byId("matched").textContent = search && `Matched: ${bound}${percent(matched, whole)}`;
    this.explainColors();
    this.redraw();
  }

  /** @param {string} search @returns {number} */
  visibleMatches(search) {
    let [sum, skippedBelow] = [0, Infinity];
    for (const { depth, name, width } of this.frames.slice(1)) {
      if (depth > skippedBelow) continue;
      skippedBelow = dom.matches(name, search) ? depth : Infinity;
      if (skippedBelow === depth) sum += width;
    }
    return sum;
  }

  /** The ways to color this graph, the usual one first. @returns {[string, string][]} */
  colorings() {
    /** @type {[boolean, string, string][]} */
    const all = [
      [this.activities.length > 0, "wait", "Color by wait"],
      [this.frames.some((frame) => frame.module), "module", "Color by module"],
      [true, "name", "Color by name"],
    ];
    return all.filter(([isOffered]) => isOffered).map(([, value, label]) => [value, label]);
  }

  /** @returns {void} */
  explainColors() {
    const colorings = this.colorings();
    this.coloring = (colorings.find(([value]) => value === state.color) ?? colorings[0])?.[0] ?? "";
    offer("color", colorings, this.coloring);
    /** @type {Map<string, number>} */
    const widths = new Map();
    for (const frame of this.coloring === "name" ? [] : this.frames) {
      const key = this.coloring === "wait" ? frame.activity : frame.module;
      if (key) widths.set(key, (widths.get(key) ?? 0) + Math.abs(frame.figures[1]));
    }
    const keys = [...widths].sort((a, b) => b[1] - a[1]).map(([key]) => key);
    const entries = this.overview.compared
      ? [
          ["Grew", changeColor(1)],
          ["Shrank", changeColor(-1)],
          ["Within noise", grey()],
        ]
      : keys.map((key) => [key, this.coloring === "wait" ? activityColor(key) : moduleColor(key, "")]);
    const swatches = entries.slice(0, MOST_LEGEND_ENTRIES).map(([label = "", color = ""]) => {
      const swatch = dom.make("b");
      swatch.style.background = color;
      return dom.make("span", {}, swatch, label);
    });
    const hasInlined = !this.overview.compared && this.frames.some((frame) => frame.figures[3]);
    const note = this.overview.compared
      ? "Each stack is as wide as on its larger side."
      : hasInlined && dom.make("i", {}, "Faint and italic: inlined");
    dom.fill(dom.byId("legend"), ...swatches, note, this.isPartial && " This file leaves out the narrowest frames.");
  }

  /** @param {Frame} frame @returns {string} */
  color({ depth, name, module, activity, figures }) {
    if (state.search && depth > 0) return dom.matches(name, state.search) ? matchColor() : grey(5);
    if (this.overview.compared) {
      const [before, after, , isSignificant] = figures;
      return isSignificant ? changeColor((after - before) / Math.max(Math.abs(before), Math.abs(after))) : grey();
    }
    const fade = figures[3] ? INLINED_FADE : 0;
    if (depth === 0) return grey();
    if (name === CUT_STACK) return alarmColor();
    if (this.coloring === "wait") return activityColor(activity, fade);
    if (this.coloring === "name") return nameColor(name, fade);
    return module ? moduleColor(module, name, fade) : grey();
  }

  /** @param {Frame} root @returns {Frame} */
  focused(root) {
    let focus = root;
    for (const frame of this.frames)
      if (frame.parent === focus && frame.name === this.asked.focus[focus.depth]) focus = frame;
    return focus;
  }

  /** @returns {void} */
  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const [root, context] = [this.frames[0], dom.prepare(this.canvas, clientWidth, clientHeight)];
    this.drawn = [];
    this.outline.hidden = true;
    if (!root?.width) return;
    const [focus, room] = [this.focused(root), clientWidth - 2 * MARGIN];
    let depth = 0;
    for (const frame of this.frames) {
      const left = Math.max(0, ((frame.left - focus.left) / focus.width) * room);
      const width = Math.min(room, ((frame.left + frame.width - focus.left) / focus.width) * room) - left;
      if (width < 0.5) continue;
      depth = Math.max(depth, frame.depth);
      const y = MARGIN + frame.depth * ROW - scrollTop;
      if (y < -ROW || y > clientHeight) continue;
      this.drawn.push({ frame, x: MARGIN + left, width });
      context.globalAlpha = frame.depth < focus.depth ? 0.55 : 1;
      this.drawFrame(context, frame, MARGIN + left, y, width);
    }
    this.drawLabels(context, focus, scrollTop);
    dom.byId("flame-height").style.height = `${(depth + 1) * ROW + 2 * MARGIN}px`;
    dom.byId("unzoom").hidden = focus === root;
  }

  /** @param {CanvasRenderingContext2D} context @param {Frame} frame @param {number} x @param {number} y
   * @param {number} width @returns {void} */
  drawFrame(context, frame, x, y, width) {
    context.fillStyle = this.color(frame);
    // Whole pixels are much quicker to fill.
    [x, width] = [Math.round(x), Math.max(1, Math.round(x + width) - Math.round(x))];
    context.fillRect(x, y, width > 2 ? width - 1 : width, ROW - 1);
    if (frame.depth > 0 && frame.name === state.function && width > 3) {
      context.strokeStyle = themed("accent");
      context.strokeRect(x + 0.5, y + 0.5, width - 2, ROW - 2);
    }
  }

  /** Changing the font is slow, so all upright labels come first and then all italic ones.
   * @param {CanvasRenderingContext2D} context @param {Frame} focus @param {number} scrollTop @returns {void} */
  drawLabels(context, focus, scrollTop) {
    context.fillStyle = themed("text");
    for (const isItalic of [false, true]) {
      context.font = dom.font(isItalic ? "italic" : "");
      for (const { frame, x, width } of this.drawn) {
        if (width < NARROWEST_LABEL || (!this.overview.compared && frame.figures[3]) !== isItalic) continue;
        context.globalAlpha = frame.depth < focus.depth ? 0.55 : 1;
        const y = MARGIN + (frame.depth + 0.5) * ROW - scrollTop;
        dom.writeLabel(context, shortName(this.label(frame), width / LETTER), Math.round(x) + 4, y, width - 8);
      }
    }
  }

  /** @param {Frame} frame @returns {string} */
  label({ depth, name, figures: [first, second] }) {
    if (depth > 0) return name;
    const unit = unitOf(this.overview);
    return `all · ${amount(first, unit)}${this.overview.compared ? ` → ${amount(second, unit)}` : ""}`;
  }

  /** @param {Frame} frame @returns {[string, string][]} */
  facts({ module, activity, figures: [first, second, third, flag] }) {
    const [unit, whole] = [unitOf(this.overview), this.frames[0]?.figures[0] ?? 0];
    if (this.overview.compared) {
      return [
        ["Before", amount(first, unit)],
        ["After", amount(second, unit)],
        ["Change", `${signed(second - first, unit)} (${relative(first, second)})`],
        ["Noise", `±${amount(third, unit)}; the change is ${flag ? "beyond" : "within"} it`],
      ];
    }
    return [
      ["Total", `${amount(first, unit)} (${percent(first, whole)})`],
      ["Self", this.asked.inverted ? "" : `${amount(second, unit)} (${percent(second, whole)})`],
      ["Samples", this.overview.events[state.event]?.name === "slices" ? "" : count(third)],
      ["Mostly", activity],
      ["Module", module],
      ["Inlined", flag ? "yes" : ""],
    ];
  }

  /** @param {MouseEvent} event @returns {Frame | undefined} */
  frameAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.scroller.scrollTop - MARGIN) / ROW);
    return this.drawn.find(({ frame, x, width }) => frame.depth === depth && x <= offsetX && offsetX < x + width)
      ?.frame;
  }

  /** @param {MouseEvent} event @param {Frame | undefined} frame @returns {void} */
  hover(event, frame) {
    if (frame) dom.showTooltip(event, frame.name || "all", this.facts(frame));
    else dom.hideTooltip();
    this.canvas.style.cursor = frame ? "pointer" : "";
    const place = this.drawn.find((drawn) => drawn.frame === frame);
    this.outline.hidden = !place;
    if (!place) return;
    const { left, top } = this.canvas.getBoundingClientRect();
    const y = MARGIN + place.frame.depth * ROW - this.scroller.scrollTop;
    const box = { left: left + Math.round(place.x), top: top + y, width: place.width - 1, height: ROW - 1 };
    for (const [side, pixels] of Object.entries(box)) this.outline.style.setProperty(side, `${Math.max(0, pixels)}px`);
  }
}

/** @param {Overview} overview @returns {void} */
export function startFlame(overview) {
  const graph = new FlameGraph(overview);
  const { canvas, scroller } = graph;
  const request = feed("flame", graph.show.bind(graph), (text) => dom.cover("flame-message", text));
  const refresh = () => {
    if (dom.byId("flame").hidden) return;
    const { inverted, focus, search } = state;
    request({ scope: scope(), inverted, focus, search, pixels: scroller.clientWidth / NARROWEST_FRAME });
  };
  watch(["tab", "inverted", "focus", "search", ...SCOPE_KEYS], refresh);
  watch(["tab", "function"], () => {
    // A click that zooms brings a new graph, which painting the old one again would hold up.
    if (JSON.stringify(state.focus) === JSON.stringify(graph.asked.focus)) graph.redraw();
  });
  watch(["color", "theme"], () => {
    graph.explainColors();
    graph.redraw();
  });
  new ResizeObserver(() => {
    refresh();
    graph.redraw();
  }).observe(scroller);
  scroller.onscroll = graph.redraw;
  canvas.onmousemove = (event) => graph.hover(event, graph.frameAt(event));
  canvas.onmouseleave = (event) => graph.hover(event, undefined);
  canvas.onclick = (event) => {
    const frame = graph.frameAt(event);
    if (frame && event.detail < 2) go({ focus: pathTo(frame).map(({ name }) => name), function: frame.name });
  };
  canvas.ondblclick = () => state.function && hasSource(overview) && go({ tab: "source" });
  dom.byId("unzoom").onclick = () => go({ focus: [] });
  dom.byId("color").onchange = () => update({ color: dom.inputById("color").value });
}
