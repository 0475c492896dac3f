// Puts the page together, and redraws it when the state or its size changes. It comes last.

const timeline = new Timeline(byId("timeline"));
const invertBox = /** @type {HTMLInputElement} */ (byId("invert"));

/** What draws each view that has been shown. @type {Map<View, () => void>} */
const viewDrawers = new Map();

function buildTabs() {
  views.forEach(({ id, title }, index) => {
    const tab = button(title, () => setState({ view: id }), {
      id: `tab-${id}`,
      role: "tab",
      "aria-controls": `view-${id}`,
    });
    tab.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (!step) return;
      const next = views[(index + step + views.length) % views.length];
      setState({ view: next.id });
      byId(`tab-${next.id}`).focus();
    });
    byId("tabs").append(tab);
    const roles = { role: "tabpanel", "aria-labelledby": tab.id };
    byId("panels").append(el("section", { id: `view-${id}`, class: "panel", ...roles }));
  });
}

/** @param {View} shown */
function drawToolbar(shown) {
  for (const view of views) {
    const tab = byId(`tab-${view.id}`);
    tab.ariaSelected = String(view === shown);
    tab.tabIndex = view === shown ? 0 : -1;
    byId(`view-${view.id}`).hidden = view !== shown;
  }
  byId("invert-label").hidden = !shown.invertible;
  invertBox.checked = state.inverted;
  if (searchBox.value !== state.search) searchBox.value = state.search;
}

function drawMatchedShare() {
  const matches = searchMatches();
  const selected = currentSelection();
  const weight = matches ? selected.matchedWeight(matches) : 0;
  const side = pageData.diff ? (state.baseline ? " before" : " after") : "";
  const output = byId("matched");
  output.textContent = matches ? `Matched ${formatWeight(weight, selected)}${side}` : "";
  output.dataset.weight = String(weight);
}

function drawPage() {
  const view = currentView();
  applyTheme(currentTheme());
  hideTooltip();
  drawToolbar(view);
  drawMatchedShare();
  drawFilters();
  drawWarnings();
  timeline.draw();
  const draw = viewDrawers.get(view) ?? view.create(byId(`view-${view.id}`));
  viewDrawers.set(view, draw);
  draw();
}

buildHeader();
buildTabs();
setUpKeys();
searchBox.addEventListener("input", () => searchFor(searchBox.value));
invertBox.addEventListener("change", toggleInverted);
byId("theme").addEventListener("click", toggleTheme);
systemDark.addEventListener("change", drawPage);
addEventListener("resize", drawPage);
stateListeners.push(drawPage);
drawPage();
document.body.dataset.ready = "true";
