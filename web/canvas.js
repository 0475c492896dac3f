// What the timeline and the flame graph share: sharp canvases, colours, legends and the tooltip.

/**
 * Sizes and clears a canvas. The context then takes CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function prepareCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

/** @type {Map<string, string>} */
const knownColours = new Map();

/** The value of a CSS variable in the present theme. @param {string} name */
function colour(name) {
  let value = knownColours.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
    knownColours.set(name, value);
  }
  return value;
}

/** @param {string} theme */
function applyTheme(theme) {
  const { dataset } = document.documentElement;
  if (dataset.theme === theme) return;
  dataset.theme = theme;
  knownColours.clear();
}

/** @param {[string, string][]} entries a CSS variable and what it stands for */
function legend(entries) {
  const items = entries.map(([name, meaning]) =>
    el("span", {}, el("span", { class: "swatch", style: `background: var(--${name})` }), meaning),
  );
  return el("span", { class: "legend" }, ...items);
}

/** @param {[Node | string, Node | string][]} rows */
function factList(rows) {
  return el("dl", {}, ...rows.flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]));
}

/**
 * @param {{clientX: number, clientY: number}} near
 * @param {string} title
 * @param {[string, string][]} facts
 */
function showTooltip({ clientX, clientY }, title, facts) {
  const gap = 14;
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(el("strong", {}, title), factList(facts));
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  const fitsBelow = clientY + gap + offsetHeight < innerHeight;
  tooltip.style.left = `${clamp(clientX + gap, 0, innerWidth - offsetWidth - 4)}px`;
  tooltip.style.top = `${Math.max(0, fitsBelow ? clientY + gap : clientY - gap - offsetHeight)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/**
 * A name loses its scopes first, from the outermost, and then its end.
 * @param {CanvasRenderingContext2D} context @param {string} text @param {number} room
 * @returns {string}
 */
function fitText(context, text, room) {
  const { width } = context.measureText(text);
  if (width <= room) return text;
  const scope = /^…?(?:\w+|\(anonymous namespace\))(?:<[^<>]*>)?::/.exec(text);
  if (scope) return fitText(context, `…${text.slice(scope[0].length)}`, room);
  let length = Math.floor((text.length * room) / width);
  while (length > 1 && context.measureText(`${text.slice(0, length)}…`).width > room) length--;
  return length > 1 ? `${text.slice(0, length)}…` : "";
}
