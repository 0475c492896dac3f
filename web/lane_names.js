// The buttons that choose lanes: beside the timeline, and in the header for those that are chosen.

/** @param {LaneKind} kind */
function showLanes(kind) {
  setState({ lanes: kind === DEFAULT_LANES ? "" : kind.id });
}

/** @param {LaneKind} kind @param {Lane} lane */
function laneButton(kind, lane) {
  const title = `${laneTitle(lane)}\nShow only this ${kind.noun}; with Shift, add it`;
  const element = el(
    "button",
    { type: "button", [`data-${kind.id}`]: lane.key, title },
    el("span", { class: "lane-name" }, lane.name),
    el("span", { class: "lane-detail muted" }, lane.detail),
    el("span", { class: "lane-share" }),
  );
  element.addEventListener("click", (event) => {
    toggleLane(kind, lane.key, event.shiftKey || event.ctrlKey);
  });
  return element;
}

class LaneNames {
  constructor() {
    this.switches = LANE_KINDS.map((kind) =>
      button(kind.title, () => showLanes(kind), { "data-lanes": kind.id }),
    );
    const corner = el("div", { id: "lane-kinds", role: "group", "aria-label": "Lanes" });
    if (HAS_TASKS) corner.append(...this.switches);
    this.list = el("div", {
      role: "toolbar",
      "aria-orientation": "vertical",
      "aria-label": "Lanes",
    });
    this.element = el("div", { id: "track-names", class: HAS_TASKS && "wide" }, corner, this.list);
    /** @type {Lane[]} */
    this.lanes = [];
    /** @type {HTMLButtonElement[]} */
    this.buttons = [];
    /** The one button that Tab stops at. */
    this.cursor = 0;
    this.list.addEventListener("keydown", (event) => this.press(event));
    this.list.addEventListener("focusin", ({ target }) => {
      this.moveCursor(this.buttons.findIndex((each) => each === target));
    });
  }

  /** @param {number} row */
  moveCursor(row) {
    this.cursor = clamp(row, 0, this.buttons.length - 1);
    this.buttons.forEach((each, index) => (each.tabIndex = index === this.cursor ? 0 : -1));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const step = { ArrowUp: -1, ArrowDown: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.moveCursor(this.cursor + step);
    this.buttons[this.cursor].focus();
  }

  /** Takes the focus. If it has that already, it goes on to the next kind of lane. */
  visit() {
    if (this.list.contains(document.activeElement) || !this.buttons.length) {
      showLanes(LANE_KINDS[(LANE_KINDS.indexOf(currentLanes()) + 1) % LANE_KINDS.length]);
    }
    this.buttons[this.cursor]?.focus();
  }

  /** @param {number} height of a lane */
  draw(height) {
    const kind = currentLanes();
    LANE_KINDS.forEach((each, i) => (this.switches[i].ariaPressed = String(each === kind)));
    if (this.lanes !== kind.lanes()) {
      const focused = this.list.contains(document.activeElement);
      this.lanes = kind.lanes();
      this.buttons = this.lanes.map((lane) => laneButton(kind, lane));
      this.list.style.setProperty("--track-height", `${height}px`);
      this.list.replaceChildren(...this.buttons);
      this.moveCursor(0);
      if (focused) this.buttons[0]?.focus();
    }
    const chosen = kind.chosen();
    this.lanes.forEach(({ key }, row) => {
      this.buttons[row].ariaPressed = String(chosen.includes(key));
    });
    if (kind !== CPU_LANES) this.drawShares();
  }

  /** Of all tasks, within the selected time and vCPUs. */
  drawShares() {
    const { byThread } = currentSelection();
    const all = byThread.subarray(1).reduce((a, b) => a + b, 0);
    this.lanes.forEach(({ members }, row) => {
      const weight = members.reduce((sum, number) => sum + byThread[number], 0);
      this.buttons[row].dataset.weight = String(weight);
      this.buttons[row].children[2].textContent = formatPercent(weight, all);
    });
  }
}

/** Names the chosen lanes, and clears that choice when pressed. @param {LaneKind} kind */
function filterButton(kind) {
  const names = kind.chosen().map((key) => {
    const lane = kind !== CPU_LANES && kind.lanes().find((each) => each.key === key);
    return lane ? laneTitle(lane) : key;
  });
  const text = `${kind.noun} ${names.join(", ")}`;
  const element = el(
    "button",
    { type: "button", "data-filter": kind.id, title: `Only ${text} is shown. Clear this filter` },
    el("span", { class: "lane-name" }, text),
    el("span", { "aria-hidden": "true" }, "×"),
  );
  element.addEventListener("click", () => kind.choose([]));
  return element;
}

const drawFilters = remembered(filterKey, () => {
  const kinds = [CPU_LANES, PROCESS_LANES, THREAD_LANES].filter((kind) => kind.chosen().length);
  byId("filters").replaceChildren(...kinds.map(filterButton));
});
