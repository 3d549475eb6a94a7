// Zoom and search for the flame graph that embeds this script.
"use strict";

/** @typedef {{element: SVGSVGElement, name: string, left: number, width: number, y: number}} Frame */

(() => {
  /** Positions are rounded in the file, so edges that meet can differ by this share of the whole. */
  const ROUNDING = 3e-7;
  const NARROWEST_LABEL = 20;

  /** @param {string} id @returns {Element} */
  const byId = (id) => /** @type {Element} */ (document.getElementById(id));
  const graph = byId("frames");
  const search = /** @type {HTMLInputElement} */ (byId("search"));

  /** @type {Frame[]} */
  const frames = [...graph.querySelectorAll("svg")].map((element) => ({
    element,
    name: element.dataset.name ?? "",
    left: element.x.baseVal.valueInSpecifiedUnits / 100,
    width: element.width.baseVal.valueInSpecifiedUnits / 100,
    y: element.y.baseVal.value,
  }));
  let focus = frames[0];

  /** @param {Frame | undefined} target @returns {void} */
  function zoomTo(target) {
    if (!target) return;
    focus = target;
    const pixels = document.documentElement.clientWidth || window.innerWidth;
    for (const { element, name, left, width, y } of frames) {
      const start = Math.max(left, target.left);
      const overlap = Math.min(left + width, target.left + target.width) - start;
      element.classList.toggle("hidden", overlap <= ROUNDING);
      element.classList.toggle("outer", y < target.y);
      if (overlap <= ROUNDING) continue;
      element.setAttribute("x", `${(100 * (start - target.left)) / target.width}%`);
      element.setAttribute("width", `${(100 * overlap) / target.width}%`);
      const label = /** @type {Element} */ (element.lastElementChild);
      label.textContent = (pixels * overlap) / target.width < NARROWEST_LABEL ? "" : name;
    }
  }

  /** Marks frames whose name holds the text, and adds up their width without counting nested ones twice.
   * @returns {void} */
  function markMatches() {
    const wanted = search.value.toLowerCase();
    const matches = frames.filter(({ element, name }) =>
      element.classList.toggle("match", wanted !== "" && name.toLowerCase().includes(wanted)),
    );
    let covered = 0;
    let edge = 0;
    for (const { left, width } of matches.sort((a, b) => a.left - b.left)) {
      covered += Math.max(0, left + width - Math.max(left, edge));
      edge = Math.max(edge, left + width);
    }
    byId("matched").textContent = wanted === "" ? "" : `Matched: ${(100 * covered).toFixed(1)}%`;
  }

  for (const frame of frames) {
    frame.element.addEventListener("click", () => zoomTo(frame));
    frame.element.addEventListener("mouseenter", () => {
      byId("detail").textContent = frame.element.firstElementChild?.textContent ?? "";
    });
  }
  search.addEventListener("input", markMatches);
  window.addEventListener("resize", () => zoomTo(focus));
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") zoomTo(frames[0]);
    if (event.key === "/" && document.activeElement !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  zoomTo(focus);
})();
