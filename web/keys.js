// The keys that work everywhere, and the help that lists them with each view's own.

/** @type {[string, string][]} */
const PAGE_KEYS = [
  ["1 … 9", "Go to a tab"],
  ["/", "Search, by text or regular expression"],
  ["i", "Invert the stacks"],
  ["Esc", "Clear the search, then the zoom, then the time and the lanes"],
  ["l", "Go to the timeline's lanes; again for other lanes"],
  ["r", "Show how it was recorded"],
  ["t", "Switch between light and dark"],
  ["?", "Show this help"],
];

/** @type {[string, string][]} */
const TIMELINE_KEYS = [
  ["↑ ↓", "Narrow or widen the selected time"],
  ["← →", "Move it"],
];

/** @type {[string, string][]} */
const LANE_KEYS = [
  ["↑ ↓", "Go to a lane"],
  ["Enter", "Show only its samples, or all again"],
  ["Shift Enter", "Add it to those shown, or take it out"],
];

const helpDialog = /** @type {HTMLDialogElement} */ (byId("help"));
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const systemDark = matchMedia("(prefers-color-scheme: dark)");

function currentTheme() {
  if (state.theme === "light" || state.theme === "dark") return state.theme;
  return systemDark.matches ? "dark" : "light";
}

function toggleTheme() {
  setState({ theme: currentTheme() === "dark" ? "light" : "dark" });
}

/** A zoom's path means nothing in the other tree. */
function toggleInverted() {
  setState({ inverted: !state.inverted, zoom: "" });
}

function clearOneChoice() {
  if (state.search) setState({ search: "" });
  else if (state.zoom && currentView().id === "flame") setState({ zoom: "" });
  else setState(NO_FILTER);
}

function focusPanel() {
  const target = byId(`view-${currentView().id}`).querySelector("[tabindex='0']");
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

/** @param {View} view */
function goToView({ id }) {
  setState({ view: id });
  focusPanel();
}

/** @param {string} key @returns {(() => void) | undefined} */
function actionFor(key) {
  const view = /^[1-9]$/.test(key) && views[Number(key) - 1];
  if (view) return () => goToView(view);
  return {
    "/": () => {
      searchBox.focus();
      searchBox.select();
    },
    "?": () => helpDialog.showModal(),
    i: currentView().invertible ? toggleInverted : undefined,
    l: () => timeline.names.visit(),
    r: toggleAbout,
    t: toggleTheme,
    Escape: clearOneChoice,
  }[key];
}

/** @param {KeyboardEvent} event */
function pressPageKey(event) {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (helpDialog.open || event.target instanceof HTMLSelectElement) return;
  if (event.target === searchBox) {
    if (event.key === "Escape") setState({ search: "" });
    if (event.key === "Escape" || event.key === "Enter") focusPanel();
    return;
  }
  if (event.target === document.body && event.key.startsWith("Arrow")) focusPanel();
  const action = actionFor(event.key);
  if (!action) return;
  event.preventDefault();
  action();
}

function setUpKeys() {
  const groups = [
    { title: "Everywhere", keys: PAGE_KEYS },
    { title: "Timeline", keys: TIMELINE_KEYS },
    { title: "Lanes", keys: LANE_KEYS },
    ...views,
  ];
  const sections = groups.flatMap(({ title, keys }) => {
    if (!keys) return [];
    const list = factList(keys.map(([key, meaning]) => [el("kbd", {}, key), meaning]));
    return el("section", {}, el("h2", {}, title), list);
  });
  const close = button("Close", () => helpDialog.close());
  helpDialog.append(el("div", { id: "help-keys" }, ...sections), close);
  byId("help-toggle").addEventListener("click", () => helpDialog.showModal());
  addEventListener("keydown", pressPageKey);
}
