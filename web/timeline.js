// Draws the lanes. Dragging selects a time, and a click a lane, for every view.

const AXIS_HEIGHT = 20;
const EDGE_REACH = 4;
// Counts and sums have no meaningful times, so their tracks only show the shares.
const HAS_TIMES = UNIT === "samples";
const TRACK_COLOURS = ["kernel", "user", "idle"];
// A column has a weight for each colour of what is selected, and then for each of what is not.
const PARTS = 2 * TRACK_COLOURS.length;

/** Each member's row; -1 if it has no lane. @param {Lane[]} lanes @param {number} count */
function rowsOfMembers(lanes, count) {
  const rows = new Int32Array(count).fill(-1);
  lanes.forEach(({ members }, row) => members.forEach((member) => (rows[member] = row)));
  return rows;
}

/**
 * For each lane, the weights by column and then by part. `full` has each column's weight on its
 * busiest vCPU, which is what a task that ran throughout would have.
 * @param {number} columns
 */
function bucketSamples(columns) {
  const { profile, wanted, wantedThreads } = currentSelection();
  const { samples, cpuCount, fromUs, toUs } = profile;
  const { time, cpu, kind, weight, thread } = samples;
  const lanes = currentLanes().lanes();
  const byCpu = currentLanes() === CPU_LANES;
  const rows = rowsOfMembers(lanes, byCpu ? cpuCount : threads.length + 1);
  const members = byCpu ? cpu : thread;
  const tracks = lanes.map(() => new Float64Array(columns * PARTS));
  /** @type {Float64Array[]} */
  const onCpus = [];
  for (const index of profile.cpus) onCpus[index] = new Float64Array(columns);
  const full = new Float64Array(columns);
  const scale = columns / (toUs - fromUs);
  for (let i = 0; i < time.length; i++) {
    const column = Math.floor((time[i] - fromUs) * scale);
    full[column] = Math.max(full[column], (onCpus[cpu[i]][column] += weight[i]));
    const row = rows[members[i]];
    if (row < 0) continue;
    const shade = wanted[cpu[i]] && wantedThreads[thread[i]] ? 0 : TRACK_COLOURS.length;
    const part = shade + (kind[i] === Kind.STUCK ? Kind.KERNEL : kind[i]);
    tracks[row][column * PARTS + part] += weight[i];
  }
  return { tracks, full: byCpu ? null : full };
}

/** The least of 1, 2 or 5 times a power of ten that is not below `least`. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {CanvasRenderingContext2D} context @param {{from: number, to: number}} range @param {number} width */
function drawTimeAxis(context, { from, to }, width) {
  const step = roundStep(Math.max(1, ((to - from) * 90) / (width || 1)));
  const digits = Math.max(0, 6 - Math.floor(Math.log10(step)));
  context.font = "11px system-ui, sans-serif";
  for (let time = Math.ceil(from / step) * step; time < to; time += step) {
    const x = Math.round(((time - from) * width) / (to - from));
    context.fillStyle = colour("border");
    context.fillRect(x, 4, 1, AXIS_HEIGHT - 4);
    context.fillStyle = colour("muted");
    context.fillText(`${(time / 1e6).toFixed(digits)} s`, x + 4, AXIS_HEIGHT / 2 + 1);
  }
}

/**
 * A tick along the top for each line that the guest printed.
 * @param {CanvasRenderingContext2D} context @param {{from: number, to: number}} range
 * @param {number} width @param {number} height
 */
function paintConsoleTicks(context, { from, to }, width, height) {
  context.fillStyle = colour("accent");
  let last = -1;
  for (const { timeUs } of currentProfile().console) {
    const x = Math.floor(((timeUs - from) * width) / (to - from));
    if (x > last && x < width) context.fillRect((last = x), 0, 1, height);
  }
}

/** @param {number} from @param {number} to in microseconds */
function selectRange(from, to) {
  const { fromUs, toUs } = currentProfile();
  const ends = [from, to].map((time) => Math.round(clamp(time, fromUs, toUs)));
  const partial = ends[0] < ends[1] && (ends[0] > fromUs || ends[1] < toUs);
  setState({ range: partial ? ends.map((time) => time / 1e6).join(",") : "" });
}

class Timeline {
  /** @param {HTMLElement} section */
  constructor(section) {
    this.axis = el("canvas", { id: "timeline-axis", "aria-label": "Time" });
    this.canvas = el("canvas", { id: "timeline-canvas", "aria-label": "Activity in each lane" });
    this.box = el("div", { id: "range-box" });
    this.area = el("div", { id: "track-area", tabindex: 0 }, this.axis, this.canvas, this.box);
    this.names = new LaneNames();
    this.status = el("span", { id: "selection" });
    this.clear = button("Show all", () => setState(NO_FILTER), { id: "range-reset" });
    this.side = button("", () => setState({ baseline: !state.baseline }), { id: "side" });
    this.side.hidden = !pageData.diff;
    /** Where the pointer went down, while it is down. @type {number | null} */
    this.anchor = null;
    this.trackHeight = 0;
    const contents = () => [
      state.baseline,
      currentLanes().id,
      state.cpus,
      state.process,
      state.thread,
    ];
    this.buckets = remembered(
      () => JSON.stringify([...contents(), this.columnCount()]),
      () => bucketSamples(this.columnCount()),
    );
    const size = () => [this.canvas.clientWidth, devicePixelRatio];
    this.paintIfChanged = remembered(
      () => JSON.stringify([...contents(), currentTheme(), ...size()]),
      () => this.paint(),
    );
    const key = legend(TRACK_COLOURS.map((name) => [name, name]));
    const matched = el("output", { id: "matched", for: "search" });
    section.append(
      el("div", { class: "bar" }, this.side, this.status, this.clear, matched, key),
      el("div", { id: "tracks" }, this.names.element, this.area),
    );
    this.listen();
  }

  listen() {
    const { area } = this;
    area.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.anchor = this.fixedEnd(event) ?? this.timeAt(event);
      area.setPointerCapture(event.pointerId);
    });
    area.addEventListener("pointermove", (event) => this.track(event));
    area.addEventListener("pointerup", (event) => this.release(event));
    area.addEventListener("pointercancel", () => {
      this.anchor = null;
      this.showRange(selectedRange());
    });
    area.addEventListener("pointerleave", hideTooltip);
    area.addEventListener("keydown", (event) => this.press(event));
  }

  /** Few enough that each column has several samples. */
  columnCount() {
    if (!HAS_TIMES) return 1;
    const { fromUs, toUs, recordings } = currentProfile();
    const ticks = ((toUs - fromUs) / 1e6) * recordings[0].rate;
    return Math.max(1, Math.floor(Math.min(this.canvas.clientWidth / 2, ticks / 4)));
  }

  /** @param {MouseEvent} event */
  timeAt({ clientX }) {
    const { fromUs, toUs } = currentProfile();
    const { left, width } = this.canvas.getBoundingClientRect();
    return fromUs + clamp((clientX - left) / width, 0, 1) * (toUs - fromUs);
  }

  /** @param {number} time */
  xOf(time) {
    const { fromUs, toUs } = currentProfile();
    return clamp((time - fromUs) / (toUs - fromUs), 0, 1) * this.canvas.clientWidth;
  }

  /** If the pointer is on an edge of the selected time, the other edge. @param {MouseEvent} event */
  fixedEnd(event) {
    const range = selectedRange();
    if (!range) return null;
    const x = this.xOf(this.timeAt(event));
    const [left, right] = [range.from, range.to].map((end) => Math.abs(this.xOf(end) - x));
    if (Math.min(left, right) > EDGE_REACH) return null;
    return left < right ? range.to : range.from;
  }

  /** @param {PointerEvent} event */
  track(event) {
    this.area.style.cursor = this.fixedEnd(event) === null ? "" : "ew-resize";
    const time = this.timeAt(event);
    if (this.anchor !== null && HAS_TIMES) {
      const range = { from: Math.min(time, this.anchor), to: Math.max(time, this.anchor) };
      this.showRange(range);
      showTooltip(event, formatRange(range), []);
      return;
    }
    const { marks: all, console: lines } = currentProfile();
    const moments = [...all.map(({ timeUs, name }) => ({ timeUs, text: `mark ${name}` })), ...lines];
    const near = moments.filter(({ timeUs }) => Math.abs(this.xOf(timeUs) - this.xOf(time)) < 5);
    /** @type {[string, string][]} */
    const marks = near.slice(0, 8).map(({ text, timeUs }) => [formatTime(timeUs), text]);
    const title = HAS_TIMES ? formatTime(time) : UNIT_TITLES[UNIT];
    showTooltip(event, title, [...this.activityAt(event), ...marks]);
  }

  /** Past the last one or negative if there is none, as on the axis. @param {MouseEvent} event */
  rowAt({ clientY }) {
    if (clientY < this.axis.getBoundingClientRect().bottom) return -1;
    return Math.floor((clientY - this.canvas.getBoundingClientRect().top) / this.trackHeight);
  }

  /** @param {PointerEvent} event @returns {[string, string][]} */
  activityAt(event) {
    const row = this.rowAt(event);
    const lane = currentLanes().lanes()[row];
    if (!lane) return [];
    const { tracks, full } = this.buckets();
    const across = this.xOf(this.timeAt(event)) / this.canvas.clientWidth;
    const column = Math.min(Math.floor(across * this.columnCount()), this.columnCount() - 1);
    const parts = tracks[row].subarray(column * PARTS, (column + 1) * PARTS);
    const whole = full ? full[column] : parts.reduce((a, b) => a + b, 0);
    /** @type {[string, string][]} */
    const shares = TRACK_COLOURS.map((name, i) => [
      name,
      formatPercent(parts[i] + parts[i + TRACK_COLOURS.length], whole) + (full ? " of a vCPU" : ""),
    ]);
    return [["lane", laneTitle(lane)], ...(whole ? shares : [])];
  }

  /** @param {PointerEvent} event */
  release(event) {
    if (this.anchor === null) return;
    const [from, to] = [this.anchor, this.timeAt(event)].sort((a, b) => a - b);
    this.anchor = null;
    if (this.xOf(to) - this.xOf(from) < 3) this.click(event);
    else if (HAS_TIMES) selectRange(from, to);
    this.showRange(selectedRange());
  }

  /** Outside a selected time, a click only clears that. @param {PointerEvent} event */
  click(event) {
    const [range, time] = [selectedRange(), this.timeAt(event)];
    const lane = currentLanes().lanes()[this.rowAt(event)];
    if (!lane || (range && (time < range.from || time > range.to))) setState({ range: "" });
    else toggleLane(currentLanes(), lane.key, event.shiftKey || event.ctrlKey);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || !HAS_TIMES) return;
    const { fromUs, toUs } = currentProfile();
    const { from, to } = selectedRange() ?? { from: fromUs, to: toUs };
    const step = (to - from) / 4;
    const [back, ahead] = [Math.min(step, from - fromUs), Math.min(step, toUs - to)];
    if (event.key === "ArrowLeft") selectRange(from - back, to - back);
    else if (event.key === "ArrowRight") selectRange(from + ahead, to + ahead);
    else if (event.key === "ArrowUp") selectRange(from + step, to - step);
    else if (event.key === "ArrowDown") selectRange(from - 2 * step, to + 2 * step);
    else return;
    event.preventDefault();
  }

  /** @param {{from: number, to: number} | null} range */
  showRange(range) {
    this.box.hidden = !range;
    if (!range) return;
    this.box.style.left = `${this.xOf(range.from)}px`;
    this.box.style.width = `${this.xOf(range.to) - this.xOf(range.from)}px`;
  }

  draw() {
    const count = currentLanes().lanes().length;
    this.trackHeight = clamp(Math.floor(120 / count), 16, 36);
    this.drawStatus();
    this.names.draw(this.trackHeight);
    this.paintIfChanged();
    this.showRange(selectedRange());
  }

  paint() {
    const lanes = currentLanes().lanes();
    const height = lanes.length * this.trackHeight;
    const context = prepareCanvas(this.canvas, height);
    const axis = prepareCanvas(this.axis, AXIS_HEIGHT);
    context.font = axis.font = "11px system-ui, sans-serif";
    lanes.forEach((_, row) => this.drawTrack(context, row));
    context.globalAlpha = 1;
    if (HAS_TIMES) {
      const { fromUs: from, toUs: to } = currentProfile();
      drawTimeAxis(axis, { from, to }, this.canvas.clientWidth);
      paintConsoleTicks(axis, { from, to }, this.canvas.clientWidth, 4);
      this.drawMarks(context, axis, height);
    }
  }

  drawStatus() {
    const { total, kinds } = currentSelection();
    const range = selectedRange();
    const all = kinds.reduce((a, b) => a + b, 0);
    const weights = [kinds[Kind.KERNEL] + kinds[Kind.STUCK], kinds[Kind.USER], kinds[Kind.IDLE]];
    const shares = TRACK_COLOURS.map((name, i) => `${name} ${formatPercent(weights[i], all)}`);
    const hint = HAS_TIMES ? "drag to select a time" : "counts have no times";
    const time = range ? formatRange(range) : hint;
    this.status.replaceChildren(
      el("strong", {}, `${describeWeight(total)} shown`),
      el("span", { class: "muted" }, ` · ${time} · of all: ${shares.join(", ")}`),
    );
    this.status.dataset.total = String(total);
    TRACK_COLOURS.forEach((name, i) => (this.status.dataset[name] = String(weights[i])));
    this.clear.hidden = !isFiltered();
    this.side.textContent = state.baseline ? "Before ⇄" : "After ⇄";
  }

  /**
   * A task's lane is full where it kept one vCPU busy, or more.
   * @param {CanvasRenderingContext2D} context
   * @param {number} row
   */
  drawTrack(context, row) {
    const { tracks, full } = this.buckets();
    const columns = tracks[row].length / PARTS;
    const step = this.canvas.clientWidth / columns;
    const room = this.trackHeight - 2;
    const bottom = (row + 1) * this.trackHeight - 1;
    context.globalAlpha = 1;
    context.fillStyle = colour("panel");
    context.fillRect(0, bottom - room, this.canvas.clientWidth, room);
    for (let column = 0; column < columns; column++) {
      const parts = tracks[row].subarray(column * PARTS, (column + 1) * PARTS);
      const sum = parts.reduce((a, b) => a + b, 0);
      // However little a task ran, that stays visible.
      const tall = full ? clamp((room * sum) / full[column], 1, room) : room;
      const left = Math.round(column * step);
      let top = bottom;
      parts.forEach((weight, part) => {
        if (!weight) return;
        const height = (weight / sum) * tall;
        top -= height;
        context.globalAlpha = part < TRACK_COLOURS.length ? 1 : 0.35;
        context.fillStyle = colour(TRACK_COLOURS[part % TRACK_COLOURS.length]);
        context.fillRect(left, top, Math.round((column + 1) * step) - left, height);
      });
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {CanvasRenderingContext2D} axis
   * @param {number} height
   */
  drawMarks(context, axis, height) {
    const width = this.canvas.clientWidth;
    let labelledTo = 0;
    context.fillStyle = axis.fillStyle = colour("text");
    for (const { timeUs, name } of currentProfile().marks) {
      const x = Math.min(Math.round(this.xOf(timeUs)), width - 1);
      context.fillRect(x, 0, 1, height);
      axis.fillRect(x - 2, AXIS_HEIGHT - 4, 5, 4);
      const room = context.measureText(name).width + 8;
      const left = x + room > width ? x - room : x;
      if (left < labelledTo) continue;
      context.fillText(name, left + 4, 9);
      labelledTo = left + room;
    }
  }
}

/** @param {{from: number, to: number}} range */
function formatRange({ from, to }) {
  const ends = [from, to].map((time) => String(Math.round(time) / 1e6));
  return `--time ${ends.join(",")} (${formatDuration((to - from) * 1000)})`;
}
