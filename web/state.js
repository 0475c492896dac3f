// What the reader has chosen. It lives in the URL's fragment, so links and Back restore it.

const DEFAULT_STATE = {
  view: "flame",
  search: "",
  inverted: false,
  range: "", // "FROM,TO" in seconds, as --time takes it
  cpus: "", // "0,2"; empty for all
  process: "", // the keys of lanes, one a line; empty for all
  thread: "", // likewise, within those processes
  lanes: "", // the id of a LaneKind; empty for what suits the recording
  zoom: "", // the flame graph's root; see nodePath()
  fn: -1, // the selected function's index
  sort: "", // a column of the functions, after a minus if reversed
  node: "", // the call tree's cursor; see nodePath()
  sample: -1, // the selected sample's index
  code: "", // "source" or "instructions"; empty for both
  judged: "", // "total" for the verdicts with callees
  baseline: false, // in a diff, show the recordings from before the change
  theme: "", // "light" or "dark"; empty follows the system
};

/** What chooses the samples for every view, when it chooses all. */
const NO_FILTER = { range: "", cpus: "", process: "", thread: "" };

/** The keys of changes that come in runs, as in typing or moving a cursor. A run is one step Back. */
const RUNNING_CHANGES = ["search", "baseline,search", "fn", "fn,node", "sample"];

/** @typedef {typeof DEFAULT_STATE} State */

/** @returns {State} */
function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULT_STATE).map(([key, fallback]) => {
    const text = given.get(key);
    if (text === null) return [key, fallback];
    if (typeof fallback === "boolean") return [key, text === "1"];
    if (typeof fallback === "number") return [key, /^\d+$/.test(text) ? Number(text) : fallback];
    return [key, text];
  });
  return Object.fromEntries(entries);
}

/** Change it only through setState(). */
const state = readFragment();

/** @type {(() => void)[]} */
const stateListeners = [];

let lastChange = "";

function stateFragment() {
  const fields = new URLSearchParams();
  for (const [key, value] of Object.entries(state)) {
    if (value === DEFAULT_STATE[/** @type {keyof State} */ (key)]) continue;
    fields.set(key, value === true ? "1" : String(value));
  }
  return `#${String(fields).replaceAll("%2C", ",").replaceAll("%3A", ":")}`;
}

/**
 * Redraws the page before it returns.
 * @param {Partial<State>} changes
 */
function setState(changes) {
  const previous = stateFragment();
  Object.assign(state, changes);
  const fragment = stateFragment();
  if (fragment === previous) return;
  const change = Object.keys(changes).sort().join();
  const goesOn = change === lastChange && RUNNING_CHANGES.includes(change);
  stateListeners.forEach((listener) => listener());
  if (goesOn || change === "theme") history.replaceState(null, "", fragment);
  else history.pushState(null, "", fragment);
  if (change !== "theme") lastChange = change;
}

// The theme is a preference and no step, so Back leaves it alone.
addEventListener("hashchange", () => {
  Object.assign(state, readFragment(), { theme: state.theme });
  lastChange = "";
  history.replaceState(null, "", stateFragment());
  stateListeners.forEach((listener) => listener());
});

function filterValues() {
  return Object.keys(NO_FILTER).map((key) => state[/** @type {keyof State} */ (key)]);
}

/** For remembered(): changes whenever the filter does. */
function filterKey() {
  return JSON.stringify(filterValues());
}

function isFiltered() {
  return filterValues().some(Boolean);
}

/**
 * Keeps the last result for as long as the key stays the same.
 * @template T
 * @param {() => string} keyOf
 * @param {() => T} compute
 * @returns {() => T}
 */
function remembered(keyOf, compute) {
  /** @type {{key: string, value: T} | null} */
  let last = null;
  return () => {
    const key = keyOf();
    if (last?.key !== key) last = { key, value: compute() };
    return last.value;
  };
}

/** The selected time in microseconds, or null for all of it. */
function selectedRange() {
  const [from, to] = state.range.split(",").map((text) => Math.round(Number(text) * 1e6));
  return from < to ? { from, to } : null;
}

/** The selected vCPUs, or none for all of them. */
function selectedCpus() {
  return (state.cpus.match(/\d+/g) ?? []).map(Number);
}
