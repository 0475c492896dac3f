// A track for each vCPU. Dragging selects a time and a track's name a vCPU, for every view.

const AXIS_HEIGHT = 20;
// Counted instructions have no meaningful times, so their tracks only show the shares.
const HAS_TIMES = mainProfile.unit === "samples";
const TRACK_COLOURS = ["kernel", "user", "idle"];

/**
 * For each vCPU, the weights by column and then by TRACK_COLOURS.
 * @param {Profile} profile
 * @param {number} columns
 */
function bucketSamples({ samples, cpus, fromUs, toUs }, columns) {
  /** @type {Float64Array[]} */
  const tracks = [];
  for (const index of cpus) tracks[index] = new Float64Array(columns * 3);
  const { time, cpu, kind, weight } = samples;
  const scale = columns / (toUs - fromUs);
  for (let i = 0; i < time.length; i++) {
    const column = Math.floor((time[i] - fromUs) * scale);
    tracks[cpu[i]][column * 3 + (kind[i] === Kind.STUCK ? Kind.KERNEL : kind[i])] += weight[i];
  }
  return tracks;
}

/** The least of 1, 2 or 5 times a power of ten that is not below `least`. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {number} from @param {number} to in microseconds */
function selectRange(from, to) {
  const { fromUs, toUs } = currentProfile();
  const ends = [from, to].map((time) => Math.round(clamp(time, fromUs, toUs)));
  const partial = ends[0] < ends[1] && (ends[0] > fromUs || ends[1] < toUs);
  setState({ range: partial ? ends.map((time) => time / 1e6).join(",") : "" });
}

/** @param {number} cpu @param {boolean} adding to those that are selected */
function toggleCpu(cpu, adding) {
  const before = selectedCpus();
  const others = before.filter((index) => index !== cpu);
  const wasOn = others.length < before.length;
  const alone = wasOn && !others.length ? [] : [cpu];
  const together = wasOn ? others : [...others, cpu].sort((a, b) => a - b);
  setState({ cpus: (adding ? together : alone).join(",") });
}

class Timeline {
  /** @param {HTMLElement} section */
  constructor(section) {
    this.canvas = el("canvas", { id: "timeline-canvas", "aria-label": "Activity of each vCPU" });
    this.box = el("div", { id: "range-box" });
    this.area = el("div", { id: "track-area", tabindex: 0 }, this.canvas, this.box);
    this.names = el("div", { id: "track-names" });
    this.status = el("span", { id: "selection" });
    this.clear = button("Show all", () => setState({ range: "", cpus: "" }), { id: "range-reset" });
    this.side = button("", () => setState({ baseline: !state.baseline }), { id: "side" });
    this.side.hidden = !pageData.diff;
    /** Where the pointer went down, while it is down. @type {number | null} */
    this.anchor = null;
    this.trackHeight = 0;
    this.buckets = remembered(
      () => `${state.baseline} ${this.columnCount()}`,
      () => bucketSamples(currentProfile(), this.columnCount()),
    );
    const size = () => [this.canvas.clientWidth, devicePixelRatio];
    this.paintIfChanged = remembered(
      () => [state.baseline, state.cpus, currentTheme(), ...size()].join(" "),
      () => this.paint(),
    );
    const key = legend(TRACK_COLOURS.map((name) => [name, name]));
    section.append(
      el("div", { class: "bar" }, this.side, this.status, this.clear, key),
      el("div", { id: "tracks" }, this.names, this.area),
    );
    this.listen();
  }

  listen() {
    const { area } = this;
    area.addEventListener("pointerdown", (event) => {
      if (event.button || !HAS_TIMES) return;
      this.anchor = this.timeAt(event);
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

  /** @param {PointerEvent} event */
  track(event) {
    const time = this.timeAt(event);
    if (this.anchor !== null) {
      const range = { from: Math.min(time, this.anchor), to: Math.max(time, this.anchor) };
      this.showRange(range);
      showTooltip(event, formatRange(range), []);
      return;
    }
    const near = currentProfile().marks.filter(
      ({ timeUs }) => Math.abs(this.xOf(timeUs) - this.xOf(time)) < 5,
    );
    /** @type {[string, string][]} */
    const marks = near.slice(0, 8).map(({ name, timeUs }) => [formatTime(timeUs), `mark ${name}`]);
    showTooltip(event, HAS_TIMES ? formatTime(time) : "Instructions", [...this.activityAt(event), ...marks]);
  }

  /** @param {PointerEvent} event @returns {[string, string][]} */
  activityAt(event) {
    const { cpus } = currentProfile();
    const cpu = cpus[Math.floor((event.offsetY - AXIS_HEIGHT) / this.trackHeight)];
    if (cpu === undefined) return [];
    const column = Math.floor((event.offsetX / this.canvas.clientWidth) * this.columnCount());
    const weights = this.buckets()[cpu].subarray(column * 3, column * 3 + 3);
    const sum = weights.reduce((a, b) => a + b, 0);
    return sum ? TRACK_COLOURS.map((name, i) => [name, formatPercent(weights[i], sum)]) : [];
  }

  /** @param {PointerEvent} event */
  release(event) {
    if (this.anchor === null) return;
    const [from, to] = [this.anchor, this.timeAt(event)].sort((a, b) => a - b);
    this.anchor = null;
    if (this.xOf(to) - this.xOf(from) < 3) setState({ range: "" });
    else selectRange(from, to);
    this.showRange(selectedRange());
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
    const { cpus } = currentProfile();
    this.trackHeight = clamp(Math.floor(120 / cpus.length), 16, 36);
    this.drawStatus();
    this.drawNames(cpus);
    this.paintIfChanged();
    this.showRange(selectedRange());
  }

  paint() {
    const { cpus } = currentProfile();
    const height = AXIS_HEIGHT + cpus.length * this.trackHeight;
    const context = prepareCanvas(this.canvas, height);
    context.font = "11px system-ui, sans-serif";
    cpus.forEach((cpu, row) => this.drawTrack(context, cpu, row));
    context.globalAlpha = 1;
    if (HAS_TIMES) {
      this.drawAxis(context);
      this.drawMarks(context, height);
    }
  }

  drawStatus() {
    const { total, kinds, profile } = currentSelection();
    const range = selectedRange();
    const all = kinds.reduce((a, b) => a + b, 0);
    const weights = [kinds[Kind.KERNEL] + kinds[Kind.STUCK], kinds[Kind.USER], kinds[Kind.IDLE]];
    const shares = TRACK_COLOURS.map((name, i) => `${name} ${formatPercent(weights[i], all)}`);
    const hint = HAS_TIMES ? "drag to select a time" : "counts have no times";
    const time = range ? formatRange(range) : hint;
    this.status.replaceChildren(
      el("strong", {}, `${formatCount(total)} ${profile.unit} shown`),
      el("span", { class: "muted" }, ` · of all: ${shares.join(", ")} · ${time}`),
    );
    this.status.dataset.total = String(total);
    TRACK_COLOURS.forEach((name, i) => (this.status.dataset[name] = String(weights[i])));
    this.clear.hidden = !state.range && !state.cpus;
    this.side.textContent = state.baseline ? "Before ⇄" : "After ⇄";
  }

  /** @param {number[]} cpus */
  drawNames(cpus) {
    const { names } = this;
    if (names.dataset.cpus !== String(cpus)) {
      names.dataset.cpus = String(cpus);
      names.style.setProperty("--track-height", `${this.trackHeight}px`);
      names.replaceChildren();
      for (const cpu of cpus) {
        const title = "Show only this vCPU; with Shift, add it";
        const name = el("button", { type: "button", "data-cpu": cpu, title }, `vCPU ${cpu}`);
        name.addEventListener("click", (event) => toggleCpu(cpu, event.shiftKey || event.ctrlKey));
        names.append(name);
      }
    }
    const chosen = selectedCpus();
    cpus.forEach((cpu, row) => (names.children[row].ariaPressed = String(chosen.includes(cpu))));
  }

  /** @param {CanvasRenderingContext2D} context @param {number} cpu @param {number} row */
  drawTrack(context, cpu, row) {
    const weights = this.buckets()[cpu];
    const columns = weights.length / 3;
    const step = this.canvas.clientWidth / columns;
    const chosen = selectedCpus();
    context.globalAlpha = !chosen.length || chosen.includes(cpu) ? 1 : 0.25;
    for (let column = 0; column < columns; column++) {
      const parts = weights.subarray(column * 3, column * 3 + 3);
      const sum = parts[0] + parts[1] + parts[2];
      const left = Math.round(column * step);
      let top = AXIS_HEIGHT + (row + 1) * this.trackHeight - 1;
      parts.forEach((weight, kind) => {
        if (!weight) return;
        const height = (weight / sum) * (this.trackHeight - 2);
        top -= height;
        context.fillStyle = colour(TRACK_COLOURS[kind]);
        context.fillRect(left, top, Math.round((column + 1) * step) - left, height);
      });
    }
  }

  /** @param {CanvasRenderingContext2D} context */
  drawAxis(context) {
    const { fromUs, toUs } = currentProfile();
    const step = roundStep(Math.max(1, ((toUs - fromUs) * 80) / (this.canvas.clientWidth || 1)));
    const digits = Math.max(0, 6 - Math.floor(Math.log10(step)));
    for (let time = Math.ceil(fromUs / step) * step; time < toUs; time += step) {
      const x = Math.round(this.xOf(time));
      context.fillStyle = colour("border");
      context.fillRect(x, 4, 1, AXIS_HEIGHT - 4);
      context.fillStyle = colour("muted");
      context.fillText(`${(time / 1e6).toFixed(digits)} s`, x + 4, AXIS_HEIGHT / 2 + 1);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {number} height */
  drawMarks(context, height) {
    const width = this.canvas.clientWidth;
    let labelledTo = 0;
    context.fillStyle = colour("text");
    for (const { timeUs, name } of currentProfile().marks) {
      const x = Math.min(Math.round(this.xOf(timeUs)), width - 1);
      context.fillRect(x, AXIS_HEIGHT - 3, 1, height);
      context.fillRect(x - 2, AXIS_HEIGHT - 4, 5, 4);
      const room = context.measureText(name).width + 8;
      const left = x + room > width ? x - room : x;
      if (left < labelledTo) continue;
      context.fillText(name, left + 4, AXIS_HEIGHT + 9);
      labelledTo = left + room;
    }
  }
}

/** @param {{from: number, to: number}} range */
function formatRange({ from, to }) {
  return `${formatTime(from)} to ${formatTime(to)} (${formatTime(to - from)})`;
}
