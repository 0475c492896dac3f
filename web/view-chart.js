// The flame chart: what each lane did over the selected time, with callers above their callees.

const CHART_ROW = 17;
const CHART_TITLE = 22;
const ZOOM_STEP = 1.5;

/** @typedef {{top: number, boxes: ChartBox[], exact: boolean}} ChartLine */

/** The selected time, or all of it. */
function shownRange() {
  return selectedRange() ?? { from: mainProfile.fromUs, to: mainProfile.toUs };
}

/** @param {number} item an exact span's index */
function spanLabel(item) {
  const { texts, name, kind, thread } = exactSpans();
  const owner = kind[item] === SpanKind.RUN && threads[thread[item] - 1];
  return owner && currentLanes() !== THREAD_LANES ? threadName(owner, "numbered") : texts[name[item]];
}

/** @param {ChartBox} box @param {boolean} exact @returns {[string, [string, string][]]} */
function chartFacts({ from, to, item }, exact) {
  const length = formatDuration((to - from) * 1000);
  /** @type {[string, string]} */
  const start = ["From", `${(from / 1e6).toFixed(6)} s`];
  if (!exact) {
    return [functions[mainProfile.frames.fn[item]].name, [start, ["About", `${length}, by samples`]]];
  }
  const { texts, detail, thread, cpu } = exactSpans();
  const owner = threads[thread[item] - 1];
  /** @type {[string, string][]} */
  const facts = [
    start,
    ["Exactly", length],
    ["Thread", owner ? threadName(owner, "numbered") : ""],
    ["vCPU", String(cpu[item])],
    ["Stack", texts[detail[item]]],
  ];
  return [spanLabel(item), facts.filter(([, value]) => value)];
}

class FlameChart {
  /** @param {HTMLElement} panel */
  constructor(panel) {
    const label = "Flame chart";
    this.canvas = el("canvas", { id: "chart", tabindex: 0, role: "application", "aria-label": label });
    this.axis = el("canvas", { id: "chart-axis", "aria-label": "Time" });
    this.extent = el("div", {}, this.canvas);
    this.scroller = el("div", { id: "chart-scroll" }, this.extent);
    this.status = el("span", { id: "chart-range", "aria-live": "polite" });
    this.empty = el("p", { class: "empty" }, "Nothing passes the filters.");
    /** Those that are in sight. @type {ChartLine[]} */
    this.lines = [];
    /** While the pointer is down or the wheel turns, before it is the page's. */
    this.passing = /** @type {{from: number, to: number} | null} */ (null);
    /** @type {{x: number, from: number, to: number} | null} */
    this.grip = null;
    this.timer = 0;
    const exact = new Set(exactSpans().kind);
    /** @type {[string, string][]} */
    const kinds = ["running", "blocked", "preempted", "trap", "traced call"].map((name, kind) => [
      SPAN_COLOURS[kind],
      name,
    ]);
    const key = legend([["kernel", "kernel"], ["user", "user"], ...kinds.filter((_, i) => exact.has(i))]);
    panel.append(el("div", { class: "bar" }, this.status, key), this.axis, this.empty, this.scroller);
    this.listen();
  }

  listen() {
    const { canvas } = this;
    this.scroller.addEventListener("scroll", () => this.paint());
    canvas.addEventListener("wheel", (event) => this.turn(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.grip = { x: event.clientX, ...this.range };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointercancel", () => this.settle());
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  get range() {
    return this.passing ?? shownRange();
  }

  /** Shows that time at once, and leaves the other views until settle(). */
  pass(/** @type {number} */ from, /** @type {number} */ to) {
    const { fromUs, toUs } = mainProfile;
    const length = clamp(to - from, 2, toUs - fromUs);
    const start = clamp((from + to - length) / 2, fromUs, toUs - length);
    this.passing = { from: start, to: start + length };
    hideTooltip();
    this.paint();
  }

  settle() {
    const { passing } = this;
    clearTimeout(this.timer);
    this.passing = this.grip = null;
    if (passing) selectRange(passing.from, passing.to);
    this.paint();
  }

  /** @param {number} factor @param {number} place from 0 at the left to 1, which stays put */
  zoom(factor, place) {
    const { from, to } = this.range;
    const fixed = from + place * (to - from);
    this.pass(fixed - (fixed - from) * factor, fixed + (to - fixed) * factor);
  }

  /** @param {WheelEvent} event */
  turn(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoom(ZOOM_STEP ** clamp(event.deltaY / 100, -2, 2), event.offsetX / this.canvas.clientWidth);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.settle(), 200);
  }

  /** @param {PointerEvent} event */
  move(event) {
    const { grip } = this;
    if (grip && (this.passing || Math.abs(event.clientX - grip.x) >= 3)) {
      const shift = ((grip.x - event.clientX) * (grip.to - grip.from)) / this.canvas.clientWidth;
      this.pass(grip.from + shift, grip.to + shift);
      return;
    }
    const found = this.boxUnder(event);
    if (found) showTooltip(event, ...chartFacts(found.box, found.exact));
    else hideTooltip();
  }

  /** @param {PointerEvent} event */
  release(event) {
    const box = this.grip && !this.passing && this.boxUnder(event)?.box;
    if (box) this.pass(Math.floor(box.from), Math.ceil(box.to));
    this.settle();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { from, to } = this.range;
    const shift = { a: -0.25, ArrowLeft: -0.25, d: 0.25, ArrowRight: 0.25 }[event.key];
    const factor = { w: 0.5, "+": 0.5, s: 2, "-": 2 }[event.key];
    if (shift) this.pass(from + shift * (to - from), to + shift * (to - from));
    else if (factor) this.zoom(factor, 0.5);
    else return;
    event.preventDefault();
    this.settle();
  }

  /** @param {MouseEvent} event */
  boxUnder({ offsetX, offsetY }) {
    const line = this.lines.find(({ top }) => offsetY >= top && offsetY < top + CHART_ROW);
    const box = line?.boxes.find(({ left, right }) => offsetX >= left - 1 && offsetX <= right);
    return line && box && { box, exact: line.exact };
  }

  draw() {
    const lanes = chartLanes();
    this.empty.hidden = lanes.length > 0;
    const height = lanes.reduce((sum, lane) => sum + laneHeight(lane), 0);
    this.extent.style.height = `${Math.max(height, this.scroller.clientHeight)}px`;
    this.paint();
  }

  paint() {
    const { range } = this;
    const height = this.scroller.clientHeight;
    const context = prepareCanvas(this.canvas, height);
    const width = this.canvas.clientWidth;
    this.axis.style.width = `${width}px`;
    drawTimeAxis(prepareCanvas(this.axis, AXIS_HEIGHT), range, width);
    const hint = " · Ctrl and the wheel zoom, a drag moves, and a click selects a box's time";
    this.status.replaceChildren(formatRange(range), el("span", { class: "muted" }, hint));
    this.lines = [];
    let top = -this.scroller.scrollTop;
    for (const lane of chartLanes()) {
      if (top < height && top + laneHeight(lane) > 0) this.layOutLane(context, lane, top, height);
      top += laneHeight(lane);
    }
    const matches = searchMatches();
    for (const line of this.lines) paintChartLine(context, line, matches);
    paintConsoleTicks(context, range, width, 3);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {ChartLane} lane
   * @param {number} laneTop
   * @param {number} height of the canvas
   */
  layOutLane(context, { lane, groups, samples }, laneTop, height) {
    const width = this.canvas.clientWidth;
    context.fillStyle = colour("border");
    context.fillRect(0, laneTop, width, 1);
    context.fillStyle = colour("text");
    context.fillText(laneTitle(lane), 0, laneTop + CHART_TITLE / 2 + 1);
    const exact = groups.flat().map((row) => exactBoxes(row, this.range, width));
    [...exact, ...sampleBoxes(samples, this.range, width)].forEach((boxes, level) => {
      const top = laneTop + CHART_TITLE + level * CHART_ROW;
      if (top > -CHART_ROW && top < height) this.lines.push({ top, boxes, exact: level < exact.length });
    });
  }
}

/** @param {ChartLane} lane */
function laneHeight({ groups, depth }) {
  return CHART_TITLE + (groups.flat().length + depth) * CHART_ROW + 4;
}

/** @param {number} frame */
function frameColour(frame) {
  const { fn, inlined, user } = mainProfile.frames;
  return frameCategory({
    fn: fn[frame],
    name: functions[fn[frame]].name,
    inlined: Boolean(inlined[frame]),
    user: Boolean(user[frame]),
  });
}

/** @param {CanvasRenderingContext2D} context @param {ChartLine} line @param {Uint8Array | null} matches */
function paintChartLine(context, { top, boxes, exact }, matches) {
  const { kind } = exactSpans();
  let last = "";
  context.globalAlpha = 1;
  for (const { left, right, item } of boxes) {
    const fn = exact ? -1 : mainProfile.frames.fn[item];
    const name = exact ? SPAN_COLOURS[kind[item]] : matches?.[fn] ? "match" : frameColour(item);
    if (name !== last) context.fillStyle = colour((last = name));
    const width = right - left - Number(right - left > 3);
    context.fillRect(left, top, width, CHART_ROW - 1);
    if (width <= 24) continue;
    context.fillStyle = colour((last = "text"));
    const text = exact ? spanLabel(item) : functions[fn].label;
    context.fillText(fitText(context, text, width - 7), left + 4, top + CHART_ROW / 2);
  }
}

/** @type {FlameChart | null} */
let flameChart = null;

registerView({
  id: "chart",
  title: "Flame chart",
  available: () => {
    const [{ chart }] = mainProfile.recordings;
    return !pageData.diff && chart.nsPerWeight + chart.count > 0;
  },
  keys: [
    ["w s", "Zoom in or out, as Ctrl and the wheel do"],
    ["a d", "Move earlier or later"],
  ],
  create(panel) {
    flameChart = new FlameChart(panel);
    return () => flameChart?.draw();
  },
});
