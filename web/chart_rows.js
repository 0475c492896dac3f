// What the flame chart draws: for each lane, rows of spans that follow each other in time. Times are
// in microseconds.

const SpanKind = { RUN: 0, BLOCKED: 1, PREEMPTED: 2, TRAP: 3, CALL: 4 };
const SPAN_COLOURS = ["run", "idle", "cut", "inlined", "call"];
/** Spans that overlap more deeply than this share the last row. */
const MOST_LEVELS = 12;

/** Intervals that do not overlap, in the order of time. Each has the index of what it stands for. */
class Row {
  constructor() {
    this.count = 0;
    this.start = new Float64Array(16);
    this.end = new Float64Array(16);
    this.item = new Uint32Array(16);
  }

  get lastEnd() {
    return this.count ? this.end[this.count - 1] : -Infinity;
  }

  /** @param {number} start @param {number} end @param {number} item */
  add(start, end, item) {
    if (this.count === this.item.length) {
      const room = 2 * this.count;
      const [starts, ends, items] = [this.start, this.end, this.item];
      (this.start = new Float64Array(room)).set(starts);
      (this.end = new Float64Array(room)).set(ends);
      (this.item = new Uint32Array(room)).set(items);
    }
    this.start[this.count] = Math.max(start, this.lastEnd);
    this.end[this.count] = Math.max(end, this.lastEnd);
    this.item[this.count++] = item;
  }

  /** The first that ends at that time or later; `count` if none does. @param {number} time */
  firstFrom(time) {
    return firstFrom(this.end.subarray(0, this.count), time);
  }

  /**
   * Visits those in the range, but only one of those that lie within a pixel. So the cost follows
   * the width, and not the count.
   * @param {{from: number, to: number}} range
   * @param {number} width
   * @param {(index: number, left: number, right: number) => void} visit in whole pixels
   */
  eachVisible({ from, to }, width, visit) {
    const scale = width / (to - from);
    let drawnTo = 0;
    for (let index = this.firstFrom(from); index < this.count && this.start[index] < to; ) {
      const left = Math.max(drawnTo, Math.floor((this.start[index] - from) * scale));
      drawnTo = clamp(Math.floor((this.end[index] - from) * scale), left + 1, width + 1);
      visit(index, left, drawnTo);
      index = Math.max(index + 1, this.firstFrom(from + (drawnTo + 0.01) / scale));
      if (drawnTo > width) break;
    }
  }
}

/** The exact spans of the recording; see ChartData. */
const exactSpans = remembered(
  () => "",
  () => {
    const [recording] = mainProfile.recordings;
    const { chart } = recording;
    const start = Float64Array.from(unpack(chart.gapNs));
    for (let i = 1; i < start.length; i++) start[i] += start[i - 1];
    const adopted = adoptThreads(recording);
    return {
      ...chart,
      startNs: start,
      ns: unpack(chart.ns),
      kind: unpack(chart.kind),
      cpu: unpack(chart.cpu),
      thread: Uint32Array.from(unpack(chart.thread), (number) => adopted[number]),
      name: unpack(chart.name),
      detail: unpack(chart.detail),
    };
  },
);

/**
 * @typedef {object} ChartLane
 * @property {Lane} lane
 * @property {Row[][]} groups of exact spans: the runs and waits, the traps, and the calls
 * @property {Row} samples
 * @property {number} depth of its deepest stack
 */

/** @param {Row[]} rows @param {number} start @param {number} end @param {number} item */
function addToFreeRow(rows, start, end, item) {
  let level = 0;
  while (level < MOST_LEVELS - 1 && rows[level]?.lastEnd > start) level++;
  (rows[level] ??= new Row()).add(start, end, item);
}

/** @param {ChartLane[]} lanes @param {(cpu: number, thread: number) => number} laneOf */
function placeExactSpans(lanes, laneOf) {
  const { count, startNs, ns, kind, cpu, thread } = exactSpans();
  const byCpu = currentLanes() === CPU_LANES;
  for (let i = 0; i < count; i++) {
    const lane = lanes[laneOf(cpu[i], thread[i])];
    const waits = kind[i] === SpanKind.BLOCKED || kind[i] === SpanKind.PREEMPTED;
    if (!lane || (waits && byCpu)) continue;
    const group = lane.groups[Math.max(0, kind[i] - SpanKind.PREEMPTED)];
    addToFreeRow(group, startNs[i] / 1000, (startNs[i] + ns[i]) / 1000, i);
  }
}

const frameDepths = remembered(
  () => "",
  () => {
    const { caller } = mainProfile.frames;
    const depths = new Uint32Array(caller.length);
    for (let frame = 1; frame < caller.length; frame++) depths[frame] = depths[caller[frame]] + 1;
    return depths;
  },
);

/**
 * A sample falls anywhere in its period, so it follows the last one directly unless a whole period
 * lies between. In a lane of several threads, samples of the same moment give way to each other.
 * @param {ChartLane[]} lanes @param {(cpu: number, thread: number) => number} laneOf
 */
function placeSamples(lanes, laneOf) {
  const { time, cpu, thread, frame, weight } = mainProfile.samples;
  const [{ chart, weighing }] = mainProfile.recordings;
  const depths = frameDepths();
  const lead = weighing === "on-cpu" ? 0.5 : 0;
  for (let i = 0; i < time.length && chart.nsPerWeight; i++) {
    const lane = frame[i] ? lanes[laneOf(cpu[i], thread[i])] : undefined;
    if (!lane) continue;
    const length = (weight[i] * chart.nsPerWeight) / 1000;
    const [own, { lastEnd }] = [time[i] - lead * length, lane.samples];
    if (lastEnd > own + 2 * length) continue;
    const start = own < lastEnd + (2 * lead * chart.nsPerWeight) / 1000 ? lastEnd : own;
    lane.samples.add(start, start + length, i);
    lane.depth = Math.max(lane.depth, depths[frame[i]]);
  }
}

/** The timeline's lanes that the reader's filter leaves. @type {() => ChartLane[]} */
const chartLanes = remembered(
  () => JSON.stringify([currentLanes().id, state.cpus, state.process, state.thread]),
  () => {
    const { wanted, wantedThreads } = currentSelection();
    const byCpu = currentLanes() === CPU_LANES;
    const all = currentLanes().lanes();
    const rows = rowsOfMembers(all, byCpu ? mainProfile.cpuCount : threads.length + 1);
    /** @param {number} cpu @param {number} thread */
    const laneOf = (cpu, thread) =>
      wanted[cpu] && wantedThreads[thread] ? rows[byCpu ? cpu : thread] : -1;
    /** @type {ChartLane[]} */
    const lanes = all.map((lane) => ({ lane, groups: [[], [], []], samples: new Row(), depth: 0 }));
    placeExactSpans(lanes, laneOf);
    placeSamples(lanes, laneOf);
    return lanes.filter(({ groups, samples }) => samples.count || groups.flat().length);
  },
);

/** The frames of a stack, the outermost first. @param {number} frame */
function framesFromRoot(frame) {
  const list = [];
  for (let at = frame; at; at = mainProfile.frames.caller[at]) list.push(at);
  return list.reverse();
}

/** @typedef {{left: number, right: number, from: number, to: number, item: number}} ChartBox */

/**
 * The boxes of sampled stacks, by depth. A box's item is a frame.
 * @param {Row} row @param {{from: number, to: number}} range @param {number} width
 */
function sampleBoxes(row, range, width) {
  const { fn } = mainProfile.frames;
  /** @type {ChartBox[][]} */
  const levels = [];
  row.eachVisible(range, width, (index, left, right) => {
    let joined = true;
    framesFromRoot(mainProfile.samples.frame[row.item[index]]).forEach((frame, depth) => {
      const last = (levels[depth] ??= []).at(-1);
      joined &&= last !== undefined && last.right >= left && fn[last.item] === fn[frame];
      if (joined && last) Object.assign(last, { right, to: row.end[index] });
      else levels[depth].push({ left, right, from: row.start[index], to: row.end[index], item: frame });
    });
  });
  return levels;
}

/** @param {Row} row @param {{from: number, to: number}} range @param {number} width */
function exactBoxes(row, range, width) {
  /** @type {ChartBox[]} */
  const boxes = [];
  row.eachVisible(range, width, (index, left, right) => {
    boxes.push({ left, right, from: row.start[index], to: row.end[index], item: row.item[index] });
  });
  return boxes;
}
