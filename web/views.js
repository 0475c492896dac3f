// The tabs. A view's script calls registerView(), and tabs stand in the order of the calls.

/**
 * @typedef {object} View
 * @property {string} id the value of state.view; its panel is #view-ID and its tab #tab-ID
 * @property {string} title
 * @property {boolean} [invertible] whether it follows state.inverted
 * @property {() => boolean} [available] whether this page has data for it
 * @property {(panel: HTMLElement) => () => void} create fills the panel when it is first shown,
 *   and returns what draws it. That runs on every change of state or size while it is shown.
 * @property {[string, string][]} [keys] keys and what they do, for the help
 */

/** @type {View[]} */
const views = [];

/** @param {View} view */
function registerView(view) {
  if (view.available?.() ?? true) views.push(view);
}

function currentView() {
  return views.find((view) => view.id === state.view) ?? views[0];
}
