// The mouse and the keys on the timeline.

import { ask } from "./api.js";
import { byId, clamp, hideTooltip, inputById, showTooltip } from "./dom.js";
import { go, state, update, watch } from "./state.js";
import { visitMarks } from "./timeline-draw.js";
import { laneBox, toggle } from "./timeline-layout.js";
import { count, duration, percent, reading } from "./units.js";

/** @import {LaneMarks, Row} from "./api.js" */
/** @import {Mark} from "./timeline-draw.js" */
/** @import {Timeline} from "./timeline.js" */

/** The pointer may slip this many pixels in a click, and miss a thin mark by as many. */
const SLACK = 3;
const WHEEL_ZOOM = 0.003;
const WHEEL_LINE = 16;
/** What holding a key does each second: windows moved, and doublings of the zoom. */
const KEY_PAN = 1.2;
const KEY_ZOOM = 4;
/** A tap does as much as holding the key this long. */
const TAP_SECONDS = 0.08;

/** @param {Timeline} timeline @param {MouseEvent} event @returns {{mark: Mark, lane: LaneMarks, row: Row} | null} */
function markAt(timeline, { offsetX, offsetY }) {
  const [{ picture }, y] = [timeline, offsetY + timeline.scroll];
  let [best, nearest] = [/** @type {ReturnType<typeof markAt>} */ (null), SLACK];
  for (const lane of picture?.marks.lanes ?? []) {
    const band = timeline.bandOfRow.get(lane.row);
    if (!picture || !band?.row || lane.lane >= band.lanes) continue;
    const [[top, height], row] = [laneBox(band, lane.lane), band.row];
    if (y < top || y > top + height) continue;
    visitMarks(timeline, picture, lane, (mark) => {
      const distance = Math.max(mark.left - offsetX - 1, offsetX - mark.right - 1, 0);
      if (distance <= nearest) [best, nearest] = [{ mark: { ...mark }, lane, row }, distance];
    });
  }
  return best;
}

/** @param {Timeline} timeline @param {MouseEvent} event @returns {void} */
function hover(timeline, event) {
  const found = markAt(timeline, event);
  byId("marks").style.cursor = found ? "pointer" : "";
  if (!found) return hideTooltip();
  const { mark, lane, row } = found;
  if (row.source === "counter") {
    const [low, high, last] = lane.readings
      .slice(3 * mark.at, 3 * mark.at + 3)
      .map((value) => reading(value, row.unit));
    return showTooltip(event, row.name, [["Value", low === high ? (last ?? "") : `${low} to ${high}`]]);
  }
  const pixels = mark.right - mark.left;
  // Marks are placed to a fraction of a pixel, so only wide ones tell their length; a click gives it exactly.
  const isMeasurable =
    row.source !== "sample" && mark.count === 1 && pixels > 10 && mark.left >= 0 && mark.right <= timeline.width;
  showTooltip(event, timeline.picture?.marks.labels[mark.label] || row.name, [
    ["Duration", isMeasurable && `about ${duration(timeline.time(pixels) - timeline.start)}`],
    [
      row.source === "sample" ? "Samples" : "Here",
      mark.count > 1 && `${count(mark.count)}; zoom in to tell them apart`,
    ],
    ["Filled", mark.count > 1 && mark.fill > 0 && percent(mark.fill, 1)],
    ["Row", row.name],
  ]);
}

/** Follows a drag, in pixels from the canvas's left and top. One that goes nowhere is a click.
 * @param {HTMLElement} canvas
 * @param {(down: PointerEvent) => {move: (x: number, y: number) => void, drop?: () => void}} begin
 * @param {(down: PointerEvent) => void} click @returns {void} */
function onDrag(canvas, begin, click) {
  canvas.onpointerdown = (down) => {
    if (down.button > 1) return;
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    const [{ move, drop }, { left, top }] = [begin(down), canvas.getBoundingClientRect()];
    let hasMoved = false;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = ({ clientX, clientY }) => {
      hasMoved ||= Math.hypot(clientX - down.clientX, clientY - down.clientY) > SLACK;
      if (hasMoved) move(clientX - left, clientY - top);
    };
    canvas.onpointerup = canvas.onpointercancel = () => {
      canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
      if (hasMoved) drop?.();
      else click(down);
    };
  };
}

/** @param {Timeline} timeline @param {PointerEvent} down @returns {ReturnType<Parameters<typeof onDrag>[1]>} */
function selectOrPan(timeline, { offsetX, offsetY, shiftKey, button }) {
  const { start, end, scroll, width } = timeline;
  if (shiftKey || button === 1) {
    return {
      move(x, y) {
        timeline.show(start + ((offsetX - x) / width) * (end - start), end - start);
        timeline.scroller.scrollTop = scroll + offsetY - y;
      },
    };
  }
  const anchor = Math.round(timeline.time(offsetX));
  return {
    move(x) {
      const time = Math.round(clamp(timeline.time(x), 0, timeline.duration + 1));
      timeline.dragged = [Math.min(anchor, time), Math.max(anchor, time)];
      timeline.redraw();
    },
    drop() {
      const range = timeline.dragged;
      timeline.dragged = null;
      timeline.redraw();
      if (range && range[1] > range[0]) timeline.selectRange(range);
    },
  };
}

/** @param {Timeline} timeline @returns {void} */
function listenToMouse(timeline) {
  const [marks, ruler, overview] = [byId("marks"), byId("ruler"), byId("overview")];
  onDrag(
    marks,
    (down) => selectOrPan(timeline, down),
    (down) => {
      const [found, y] = [markAt(timeline, down), down.offsetY + timeline.scroll];
      const heading = timeline.visible.find(({ top, height, row }) => !row && top <= y && y < top + height);
      if (heading) update({ toggled: toggle(state.toggled, heading.index) });
      else go(found ? { item: [found.row.source, found.mark.index], tab: "details" } : { item: null, range: null });
    },
  );
  onDrag(
    ruler,
    (down) => selectOrPan(timeline, down),
    () => go({ range: null }),
  );
  /** @param {number} x @returns {number} */
  const wholeTime = (x) => clamp(x / timeline.width, 0, 1) * timeline.duration;
  onDrag(
    overview,
    ({ offsetX }) => {
      const [{ start, end }, anchor] = [timeline, wholeTime(offsetX)];
      const isSliding = state.view !== null && start <= anchor && anchor <= end;
      return {
        move(x) {
          if (isSliding) timeline.show(start + wholeTime(x) - anchor, end - start);
          else timeline.show(Math.min(anchor, wholeTime(x)), Math.abs(wholeTime(x) - anchor));
        },
      };
    },
    ({ offsetX }) =>
      timeline.show(wholeTime(offsetX) - (timeline.end - timeline.start) / 2, timeline.end - timeline.start),
  );
  overview.ondblclick = () => update({ view: null });
  marks.ondblclick = () => timeline.zoomToSelection();
  marks.onmouseleave = hideTooltip;
  marks.onmousemove = (event) => {
    timeline.pointer = event.offsetX / timeline.width;
    if (event.buttons === 0) hover(timeline, event);
    else hideTooltip();
  };
  /** @param {WheelEvent} event @returns {void} */
  const wheel = (event) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE;
    const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    hideTooltip();
    if (isSideways) timeline.pan(((event.deltaX || event.deltaY) * unit) / timeline.width);
    else if (event.ctrlKey || event.metaKey || event.target === ruler) {
      timeline.zoom(Math.exp(event.deltaY * unit * WHEEL_ZOOM), event.offsetX / timeline.width);
    } else return;
    event.preventDefault();
  };
  for (const canvas of [marks, ruler]) canvas.addEventListener("wheel", wheel, { passive: false });
}

/** @returns {void} */
function listenToFields() {
  const [find, filter, found] = [inputById("find"), inputById("filter"), byId("found")];
  watch(["find", "filter"], () => ([find.value, filter.value] = [state.find, state.filter]));
  watch(["find"], () => (found.textContent = ""));
  filter.oninput = () => update({ filter: filter.value });
  find.oninput = () => update({ find: find.value });
  find.onkeydown = async ({ key, shiftKey }) => {
    if (key !== "Enter" || state.find === "") return;
    const answer = await ask("find", {
      text: state.find,
      from: found.textContent ? state.item : null,
      backwards: shiftKey,
    });
    if (answer instanceof Error) return;
    found.textContent = answer.item ? `${count(answer.position)} of ${count(answer.count)}` : "none";
    if (answer.item) update({ item: answer.item, tab: "details" });
  };
}

/** Returns what each key does. Keys that move are told by their place, so that they work on any layout.
 * @param {Timeline} timeline @returns {Record<string, () => void>} */
export function listen(timeline) {
  listenToMouse(timeline);
  listenToFields();
  /** @type {Record<string, (seconds: number) => void>} */
  const moves = {
    KeyW: (seconds) => timeline.zoom(2 ** (-KEY_ZOOM * seconds), timeline.pointer),
    KeyS: (seconds) => timeline.zoom(2 ** (KEY_ZOOM * seconds), timeline.pointer),
    KeyA: (seconds) => timeline.pan(-KEY_PAN * seconds),
    KeyD: (seconds) => timeline.pan(KEY_PAN * seconds),
  };
  /** Up to when each held key has been acted on. @type {Map<string, number>} */
  const held = new Map();
  const glide = () => {
    for (const [code, until] of held) {
      const now = performance.now();
      if (now <= until) continue;
      moves[code]?.(Math.min((now - until) / 1000, TAP_SECONDS));
      held.set(code, now);
    }
    if (held.size > 0) requestAnimationFrame(glide);
  };
  /** @param {string} code @returns {void} */
  const press = (code) => {
    if (held.has(code)) return;
    if (held.size === 0) requestAnimationFrame(glide);
    held.set(code, performance.now() + 1000 * TAP_SECONDS);
    hideTooltip();
    moves[code]?.(TAP_SECONDS);
  };
  window.addEventListener("keyup", ({ code }) => held.delete(code));
  window.addEventListener("blur", () => held.clear());
  return {
    ...Object.fromEntries(Object.keys(moves).map((code) => [code, () => press(code)])),
    f: () => timeline.zoomToSelection(),
    m: () => timeline.details && timeline.selectRange([timeline.details.start, timeline.details.end]),
    0: () => update({ view: null }),
  };
}
