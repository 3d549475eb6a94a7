// The colors of canvases, in either theme.

/** Hues that are easy to tell apart. Blue is kept for the kernel, and red for what is wrong. */
const MODULE_HUES = [32, 140, 275, 52, 172, 325, 88, 14, 245, 300];
const NAME_HUES = [14, 30, 44, 58, 88, 122, 150, 172, 190, 208, 228, 254, 278, 304, 332];
const KERNEL_HUE = 208;

/** The hue of each thing that a thread can be doing. Others are grey. @type {Map<string, number>} */
const ACTIVITY_HUES = new Map([
  ["Running", 140],
  ["[running]", 140],
  ["Runnable", 215],
  ["Preempted", 215],
  ["[waiting for a CPU]", 215],
  ["Blocked", 28],
  ["[disk I/O wait]", 28],
  ["[lock wait]", 350],
  ["[waiting for a thread]", 275],
  ["[I/O wait]", 50],
  ["[sleep]", 185],
  ["[lost data]", 0],
]);

/** @type {Map<string, number>} */
const moduleHues = new Map([["[kernel]", KERNEL_HUE]]);
/** @type {Map<string, string>} */
const variables = new Map();
let isDark = false;

/** @param {boolean} dark @returns {void} */
export function setTheme(dark) {
  isDark = dark;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  variables.clear();
}

/** A color of the style sheet. @param {string} name @returns {string} */
export function themed(name) {
  const color = variables.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  variables.set(name, color);
  return color;
}

/** @param {string} text @returns {number} */
function hash(text) {
  let sum = 0;
  for (let at = 0; at < text.length; at++) sum = Math.imul(sum ^ text.charCodeAt(at), 0x01000193);
  return (sum ^ (sum >>> 15)) >>> 0;
}

/** A fill that the theme's text is readable on. `fade` moves it towards the background.
 * @param {number} hue @param {number} fade @returns {string} */
function shade(hue, fade = 0) {
  // At one saturation and lightness, greens look much brighter than the rest.
  const glare = Math.max(0, 1 - ((hue - 120) / 85) ** 2);
  if (isDark) return `hsl(${hue} ${46 - 10 * glare}% ${39 - 6 * glare - fade * 0.8}%)`;
  return `hsl(${hue} ${80 - 36 * glare}% ${75 - 6 * glare + fade}%)`;
}

/** @param {number} fade @returns {string} */
export const grey = (fade = 0) => (isDark ? `hsl(218 10% ${30 - fade}%)` : `hsl(218 14% ${84 + fade}%)`);

/** Numbers are ignored, so that `frame 1` and `frame 2` look alike.
 * @param {string} name @param {number} fade @returns {string} */
export function nameColor(name, fade = 0) {
  return shade(NAME_HUES[hash(name.replace(/\d+/g, "")) % NAME_HUES.length] ?? 0, fade);
}

/** @param {string} name @returns {string} */
export const threadColor = (name) => shade(NAME_HUES[hash(name) % NAME_HUES.length] ?? 0, -6);

/** A module keeps the hue that it got when it was first seen. Its functions vary a little by name.
 * @param {string} module @param {string} name @param {number} fade @returns {string} */
export function moduleColor(module, name, fade = 0) {
  const hue = moduleHues.get(module) ?? MODULE_HUES[(moduleHues.size - 1) % MODULE_HUES.length] ?? 0;
  moduleHues.set(module, hue);
  return name === "" ? shade(hue, fade) : shade(hue - 5 + (hash(name) % 11), fade - 2 + ((hash(name) >>> 8) % 5));
}

/** @param {string} activity @param {number} fade @returns {string} */
export function activityColor(activity, fade = 0) {
  const hue = ACTIVITY_HUES.get(activity);
  return hue === undefined ? grey(6) : shade(hue, fade);
}

/** The larger the share that changed, the deeper the color. @param {number} share @returns {string} */
export const changeColor = (share) => shade(share > 0 ? 4 : 212, 14 - 22 * Math.min(Math.abs(share), 1));

/** @returns {string} */
export const alarmColor = () => shade(0, -8);
/** @returns {string} */
export const smoothColor = () => shade(140);
/** @returns {string} */
export const matchColor = () => shade(292, -4);
/** @returns {string} */
export const graphColor = () => shade(215, -8);
