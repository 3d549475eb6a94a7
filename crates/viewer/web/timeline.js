// The timeline's window of time, its rows and its selection.

import { feed } from "./api.js";
import { showDetails, showNoDetails, showRunning } from "./details.js";
import { byId, clamp, cover, oncePerFrame } from "./dom.js";
import { go, state, update, watch } from "./state.js";
import { draw } from "./timeline-draw.js";
import { LANE, laneBox, layOut, showLabels } from "./timeline-layout.js";

/** @import {Details, Marks, MarksQuestion, Outline, Overview, Place} from "./api.js" */
/** @import {Band} from "./timeline-layout.js" */
/** @typedef {{marks: Marks, asked: MarksQuestion}} Picture */

const SHORTEST_VIEW = 100;
/** Rows this far out of sight are fetched too, so that scrolling does not show them empty. */
const OVERSCAN = 60;
/** The share of the window that the timeline starts with at most, if it is the main view and if stacks are. */
const MAIN_SHARE = 0.62;
const SIDE_SHARE = 0.36;
const PATIENCE_MS = 35;
const STRIPS_HEIGHT = 62;

export class Timeline {
  /** @type {Band[]} */
  bands = [];
  /** @type {Band[]} */
  visible = [];
  /** @type {Map<number, Band>} */
  bandOfRow = new Map();
  /** @type {Picture | null} */
  picture = null;
  /** The summary of the whole recording. @type {Picture | null} */
  whole = null;
  /** @type {Details | null} */
  details = null;
  /** The range while it is being dragged out. @type {[number, number] | null} */
  dragged = null;
  /** Where the pointer was last, as a share of the width. Keys zoom around it. */
  pointer = 0.5;
  impatience = 0;
  width = 1;
  height = 0;
  scroll = 0;
  scroller = byId("tracks");
  isStale = false;
  drawIfStale = oncePerFrame(() => this.isStale && this.drawNow());
  redraw = () => {
    this.isStale = true;
    this.drawIfStale();
  };

  /** @param {Overview} overview @param {Outline} outline @param {boolean} isMain */
  constructor(overview, outline, isMain) {
    this.outline = outline;
    this.duration = Math.max(overview.duration ?? 0, SHORTEST_VIEW);
    this.hasStacks = overview.events.length > 0;
    /** @param {string} text @returns {void} */
    const fail = (text) => cover("tracks-message", text);
    this.requestMarks = feed("marks", (marks, asked) => this.receive({ marks, asked }), fail);
    /** @param {Marks} marks @param {MarksQuestion} asked @returns {void} */
    const showWhole = (marks, asked) => {
      this.whole = { marks, asked };
      this.redraw();
    };
    this.requestWhole = feed("marks", showWhole, fail);
    const requestDetails = feed("details", (details) => state.item && this.select(details), showNoDetails);
    const requestRunning = feed(
      "running",
      (running) => !state.item && state.range && showRunning(running, state.range),
      showNoDetails,
    );
    const hasStates = outline.rows.some(({ source }) => source === "state" || source === "wall");

    const last = layOut(outline).at(-1);
    const wanted = STRIPS_HEIGHT + (last ? last.top + last.height : 0);
    byId("timeline").style.height = `${Math.min(wanted, innerHeight * (isMain ? MAIN_SHARE : SIDE_SHARE))}px`;
    const [from, until] = outline.crowded;
    if (location.hash === "" && until - from < this.duration / 2) this.show(from, until - from);
    watch(["toggled", "deep", "filter"], () => this.arrange());
    watch(["thread"], () => this.measure());
    watch(["view"], () => this.refresh());
    watch(["range", "find", "theme"], this.redraw);
    watch(["item", "range"], () => {
      requestDetails(state.item && { item: state.item });
      requestRunning(hasStates && !state.item && state.range ? { range: state.range } : null);
      if (state.item) return;
      this.details = null;
      showNoDetails();
      this.redraw();
    });
    this.scroller.onscroll = () => this.measure();
    new ResizeObserver(() => this.measure()).observe(this.scroller);
  }

  /** @returns {number} */
  get start() {
    return clamp(state.view?.[0] ?? 0, 0, this.duration - 1);
  }

  /** @returns {number} */
  get end() {
    return clamp(state.view?.[1] ?? this.duration, this.start + 1, this.duration);
  }

  /** @returns {[number, number] | null} */
  get range() {
    return this.dragged ?? state.range;
  }

  /** @param {number} time @returns {number} */
  x(time) {
    return ((time - this.start) / (this.end - this.start)) * this.width;
  }

  /** @param {number} x @returns {number} */
  time(x) {
    return this.start + (x / this.width) * (this.end - this.start);
  }

  /** Where a place is drawn: on its group's heading if that is closed. @param {Place} place
   * @returns {[number, number] | undefined} */
  boxOf({ row, lane }) {
    const band = this.bandOfRow.get(row) ?? this.bands.find((band) => !band.row && band.group.rows.includes(row));
    return band && laneBox(band, Math.min(lane, band.lanes - 1));
  }

  /** @param {number} start @param {number} length @returns {void} */
  show(start, length) {
    length = Math.round(clamp(length, SHORTEST_VIEW, this.duration));
    start = Math.round(clamp(start, 0, this.duration - length));
    update({ view: length === this.duration ? null : [start, start + length] });
  }

  /** @param {number} windows @returns {void} */
  pan(windows) {
    this.show(this.time(windows * this.width), this.end - this.start);
  }

  /** @param {number} factor @param {number} around A share of the width, which stays put. @returns {void} */
  zoom(factor, around) {
    const length = Math.max((this.end - this.start) * factor, SHORTEST_VIEW);
    this.show(this.time(around * this.width) - around * length, length);
  }

  /** An instant gets a thousandth of the recording around it. @param {number} start @param {number} end
   * @returns {void} */
  zoomTo(start, end) {
    const length = end > start ? (end - start) * 1.5 : Math.min(this.duration / 1000, this.end - this.start);
    this.show((start + end - Math.max(length, SHORTEST_VIEW)) / 2, length);
  }

  /** @returns {void} */
  zoomToSelection() {
    if (this.details) this.zoomTo(this.details.start, this.details.end);
    else if (state.range) this.zoomTo(...state.range);
  }

  /** @param {[number, number]} range @returns {void} */
  selectRange(range) {
    const showsStacks = ["flame", "functions", "source"].includes(state.tab);
    go({ range, item: null, tab: showsStacks || !this.hasStacks ? state.tab : "flame" });
  }

  /** Brings the item into sight, since a search or a link can lead anywhere. @param {Details} details @returns {void} */
  select(details) {
    const { place, start, end } = (this.details = details);
    showDetails(details, this);
    this.redraw();
    if (end < this.start || start > this.end) this.show(start - (this.end - this.start) / 3, this.end - this.start);
    if (!place) return;
    if (!this.bandOfRow.has(place.row)) {
      const index = this.outline.groups.findIndex((group) => group.rows.includes(place.row));
      const others = state.toggled.filter((other) => other !== index);
      update({ filter: "", toggled: this.outline.groups[index]?.open ? others : [...others, index] });
    }
    if (place.lane >= (this.bandOfRow.get(place.row)?.lanes ?? 0)) update({ deep: [...state.deep, place.row] });
    const [top, height] = this.boxOf(place) ?? [0, 0];
    if (top < this.scroll || top + height > this.scroll + this.height) this.scroller.scrollTop = top - this.height / 2;
  }

  /** @returns {void} */
  arrange() {
    this.bands = layOut(this.outline);
    this.bandOfRow = new Map(this.bands.filter((band) => band.row).map((band) => [band.index, band]));
    const last = this.bands.at(-1);
    byId("tracks-height").style.height = `${last ? last.top + last.height : 0}px`;
    const empty = state.filter ? `No row's name holds “${state.filter}”.` : "The recording has nothing to draw here.";
    cover("tracks-message", last ? "" : empty);
    this.measure();
  }

  /** @returns {void} */
  measure() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    [this.width, this.height, this.scroll] = [
      Math.max(1, clientWidth - byId("labels").offsetWidth),
      clientHeight,
      scrollTop,
    ];
    const [first, last] = [scrollTop - OVERSCAN, scrollTop + clientHeight + OVERSCAN];
    this.visible = this.bands.filter(({ top, height }) => top + height > first && top < last);
    byId("labels").style.height = `${clientHeight}px`;
    showLabels(this.visible, scrollTop, this.hasStacks);
    this.refresh();
    this.redraw();
    this.requestWhole({ start: 0, end: this.duration, pixels: this.width, rows: [], groups: [null] });
  }

  /** Asks for what is in view. If the answer is slow, the last one is drawn meanwhile, moved to fit. @returns {void} */
  refresh() {
    const shown = this.visible
      .filter(({ row }) => row && row.source !== "gap")
      .map(({ index, top, lanes }) => {
        /** @param {number} y @returns {number} */
        const laneAt = (y) => clamp(Math.floor((y - top) / LANE), 0, lanes);
        return [
          index,
          Math.min(laneAt(this.scroll - OVERSCAN), lanes - 1),
          Math.max(1, laneAt(this.scroll + this.height + OVERSCAN)),
        ];
      });
    const losses = this.outline.groups[0]?.rows.filter((row) => this.outline.rows[row]?.source === "gap") ?? [];
    const rows = [...shown, ...losses.map((row) => [row, 0, 1])];
    const groups = this.visible.filter(({ row, open }) => !row && !open).map(({ index }) => index);
    this.requestMarks({ start: this.start, end: this.end, pixels: this.width, rows, groups });
    this.impatience ||= setTimeout(() => this.drawNow(), PATIENCE_MS);
  }

  /** @returns {void} */
  drawNow() {
    clearTimeout(this.impatience);
    [this.impatience, this.isStale] = [0, false];
    draw(this);
  }

  /** Draws at once, in the time that is left until the next frame. @param {Picture} picture @returns {void} */
  receive(picture) {
    this.picture = picture;
    this.drawNow();
  }
}
