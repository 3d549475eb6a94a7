// Building blocks of the page. Text only ever enters it as text nodes, never as markup.

/** @typedef {Node | string | null | false} Child */

const TOOLTIP_OFFSET = 14;

/** @param {string} id @returns {HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id @returns {HTMLInputElement} */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @param {string} id @returns {HTMLCanvasElement} */
export const canvasById = (id) => /** @type {HTMLCanvasElement} */ (byId(id));

/** @param {HTMLElement} parent @param {Child[]} children @returns {void} */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

/** @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]} */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/** @param {string} text @returns {HTMLElement} */
export const message = (text) => make("p", { className: "message" }, text);
/** @param {string} text @returns {HTMLElement} */
export const quiet = (text) => make("span", { className: "quiet" }, text);
/** @param {string} text @param {() => void} onclick @returns {HTMLElement} */
export const link = (text, onclick) => make("button", { className: "link", onclick }, text);

/** Covers a canvas with a message, or uncovers it. @param {string} id @param {string} text @returns {void} */
export function cover(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: text === "" });
}

/** Leaves out facts without a value. @param {[string, Child][]} pairs @returns {HTMLElement} */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return make("dl", {}, ...given.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

/** Shades an element from the left. @template {HTMLElement} E @param {E} element @param {number} share @returns {E} */
export function withBar(element, share) {
  element.classList.add("bar");
  element.style.setProperty("--share", `${100 * Math.min(Math.abs(share) || 0, 1)}%`);
  return element;
}

/** @param {MouseEvent} event @param {string} title @param {[string, Child][]} pairs @returns {void} */
export function showTooltip({ clientX, clientY }, title, pairs) {
  const tooltip = byId("tooltip");
  fill(tooltip, make("h3", {}, title), facts(pairs));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const fitsBelow = clientY + TOOLTIP_OFFSET + height < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + TOOLTIP_OFFSET, innerWidth - width - 4))}px`;
  tooltip.style.top = `${fitsBelow ? clientY + TOOLTIP_OFFSET : clientY - TOOLTIP_OFFSET - height}px`;
}

/** @returns {void} */
export function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** Sizes and clears a canvas, and returns a context that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 * @returns {CanvasRenderingContext2D} */
export function prepare(canvas, width, height) {
  const [across, down] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = font();
  context.textBaseline = "middle";
  return context;
}

/** @param {string} style @returns {string} */
export const font = (style = "") => `${style} 11px Inter, system-ui, sans-serif`;

/** Writes as much of a label as fits.
 * @param {CanvasRenderingContext2D} context @param {string} text @param {number} x @param {number} y
 * @param {number} room @returns {void} */
export function writeLabel(context, text, x, y, room) {
  const NARROWEST_LETTER = 3;
  let shown = text.slice(0, room / NARROWEST_LETTER);
  for (let width = context.measureText(shown).width; width > room; width = context.measureText(`${shown}…`).width) {
    shown = shown.slice(0, Math.min(shown.length - 1, (shown.length * room) / width));
    if (shown.length < 2) return;
  }
  context.fillText(shown === text ? text : `${shown}…`, x, y);
}

/** Returns a function that draws before the next frame, once however often it is called.
 * @param {() => void} draw @returns {() => void} */
export function oncePerFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}

/** @param {number} value @param {number} least @param {number} most @returns {number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/** @param {string} name @param {string} search @returns {boolean} */
export const matches = (name, search) => name.toLowerCase().includes(search.toLowerCase());
