// Numbers as the terminal reports write them.

/** @param {number} value @returns {string} */
export const count = (value) => Math.round(value).toLocaleString("en-US");

/** Three significant digits in the largest unit that fits.
 * @param {number} value @param {number} step @param {string[]} units @returns {string} */
function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= step - 0.5 && unit + 1 < units.length; unit++) value /= step;
  const size = Math.abs(value);
  return `${value.toFixed(unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

/** @param {number} nanos @returns {string} */
export const duration = (nanos) => scaled(nanos, 1000, ["ns", "µs", "ms", "s"]);

/** @param {number} value @param {string} unit @returns {string} */
export function amount(value, unit) {
  if (unit === "nanoseconds") return duration(value);
  if (unit === "seconds") return duration(value * 1e9);
  if (unit === "bytes") return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
  return unit === "count" ? count(value) : `${count(value)} ${unit}`;
}

/** A counter's value, which can be a fraction. @param {number} value @param {string} unit @returns {string} */
export function reading(value, unit) {
  if (unit === "kHz") return scaled(value, 1000, ["kHz", "MHz", "GHz"]);
  if (unit === "bytes") return amount(value, unit);
  if (unit === "ns") return duration(value);
  const digits = Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 };
  return `${value.toLocaleString("en-US", digits)}${unit === "percent" ? "%" : ` ${unit}`}`.trimEnd();
}

/** @param {number} part @param {number} whole @returns {string} */
export const percent = (part, whole) => (whole === 0 ? "-" : `${((100 * part) / Math.abs(whole)).toFixed(1)}%`);

/** A time on the timeline, with enough digits to tell it from one that is `step` later.
 * @param {number} nanos @param {number} step @returns {string} */
export function moment(nanos, step) {
  const [size, unit] =
    Math.max(nanos, step * 10) >= 1e9 ? [1e9, "s"] : Math.max(nanos, step * 10) >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  return `${(nanos / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9)))} ${unit}`;
}

/** `+1.25 s` @param {number} value @param {string} unit @returns {string} */
export const signed = (value, unit) => `${value > 0 ? "+" : ""}${amount(value, unit)}`;

/** `+12.5%`, `new` or `gone` @param {number} before @param {number} after @returns {string} */
export function relative(before, after) {
  if (before === 0 || after === 0) return before === after ? "-" : before === 0 ? "new" : "gone";
  return `${after > before ? "+" : ""}${percent(after - before, before)}`;
}

/** The class that colors a change. @param {{before: number, after: number, significant: boolean}} change
 * @returns {string} */
export const verdict = ({ before, after, significant }) =>
  !significant ? "quiet" : after > before ? "worse" : "better";
