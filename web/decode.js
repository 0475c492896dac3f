// Unpacks the page's data into profiles: one, or one for each side of a diff.

/** @type {PageData} */
const pageData = JSON.parse(byId("profile-data").textContent ?? "");

const Kind = { KERNEL: 0, USER: 1, IDLE: 2, STUCK: 3 };
const KIND_NAMES = ["kernel", "user", "idle", "stuck"];
const FrameFlag = { USER: 1, INLINED: 2, CUT: 4, IDLE: 8 };

/**
 * A function of any recording. Its image and file index the lists of `recording`.
 * @typedef {FunctionData & {recording: RecordingData}} PageFunction
 */

/** Outside a diff, the indices are the recording's own. @type {PageFunction[]} */
const functions = [];

/** @type {Map<string, number>} */
const functionsByName = new Map();

/** The index in `functions` for each of a recording's. @param {RecordingData} recording */
function adoptFunctions(recording) {
  return recording.functions.map((data) => {
    // A thread may bear the name of a function, but no name holds a tab.
    const name = data.group ? `\t${data.name}` : data.name;
    const known = functionsByName.get(name);
    if (known !== undefined && pageData.diff) return known;
    functionsByName.set(name, known ?? functions.length);
    return functions.push({ ...data, recording }) - 1;
  });
}

const UNIT = pageData.recordings[0].unit;
const UNIT_TITLES = {
  samples: "Samples",
  instructions: "Instructions",
  calls: "Calls",
  nanoseconds: "Time",
};
const HAS_CALLS = pageData.recordings.every(({ samples }) => samples.calls);
const HAS_TASKS = pageData.recordings.every(({ tasks }) => tasks);

/**
 * A process or a thread of any recording. Its key names it in the page's address.
 * @typedef {{key: string, name: string, numbered: string, id: string, bucket: boolean}} Task
 * @typedef {Task & {process: Task, weight: number}} Thread
 */

/** A thread's number is its index plus one, so that 0 stands for none. @type {Thread[]} */
const threads = [];

/** @type {Map<string, number>} */
const threadsByKey = new Map();

/** Ids and numbers differ from run to run, so a diff has none. @param {TaskData} data */
function taskOf({ name, numbered = name, id = "", bucket }) {
  if (pageData.diff) [numbered, id] = [name, ""];
  return { key: `${id}:${numbered}`, name, numbered, id, bucket: Boolean(bucket) };
}

/** The page's number for each of a recording's. @param {RecordingData} recording */
function adoptThreads({ tasks }) {
  if (!tasks) return [0];
  const processes = tasks.processes.map(taskOf);
  const numbers = tasks.threads.map((data) => {
    const thread = { ...taskOf(data), process: processes[data.process], weight: 0 };
    // No name holds a tab.
    thread.key += `\t${thread.process.key}`;
    const number = threadsByKey.get(thread.key) ?? threads.push(thread);
    threadsByKey.set(thread.key, number);
    return number;
  });
  return [0, ...numbers];
}

/** To three digits, as `qprof report` does. @param {number} ns */
function formatDuration(ns) {
  const units = ["ns", "µs", "ms", "s"];
  let [amount, unit] = [ns, 0];
  for (; amount >= 999.5 && unit + 1 < units.length; unit++) amount /= 1000;
  return `${amount.toFixed(unit ? Number(amount < 99.95) + Number(amount < 9.995) : 0)} ${units[unit]}`;
}

/** For a column whose title has the unit. @param {number} weight */
function formatAmount(weight) {
  if (UNIT === "nanoseconds") return formatDuration(weight);
  return formatCount(Math.round(weight * 10) / 10);
}

/** @param {number} weight */
function describeWeight(weight) {
  return UNIT === "nanoseconds" ? formatDuration(weight) : `${formatCount(weight)} ${UNIT}`;
}

/** @param {Packed} packed */
function unpack({ type, base64 }) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const types = { u8: Uint8Array, u16: Uint16Array, u32: Uint32Array, f64: Float64Array };
  return new types[type](bytes.buffer);
}

/** The tree of stacks; see FramesData. Frame 0 is the root, and ends every list of callees. */
class Frames {
  /** @param {number} count */
  constructor(count) {
    this.fn = new Uint32Array(count);
    this.caller = new Uint32Array(count);
    this.firstCallee = new Uint32Array(count);
    this.nextSibling = new Uint32Array(count);
    this.user = new Uint8Array(count);
    this.inlined = new Uint8Array(count);
    /** 1 if one of the frame's callers has the same function. */
    this.recursive = new Uint8Array(count);
    /** An index into the profile's `files`, plus one; 0 if unknown. */
    this.file = new Uint32Array(count);
    this.line = new Uint32Array(count);
    this.location = new Uint32Array(count);
  }

  /**
   * @param {RecordingData} recording
   * @param {number} base what is added to its frames' indices
   * @param {number} fileBase and to its files'
   */
  add(recording, base, fileBase) {
    const { frames } = recording;
    const adopted = adoptFunctions(recording);
    const [caller, func, flags, file] = [frames.caller, frames.func, frames.flags, frames.file].map(
      unpack,
    );
    this.line.set(unpack(frames.line).subarray(1), base + 1);
    this.location.set(unpack(frames.location).subarray(1), base + 1);
    for (let i = 1; i < frames.count; i++) {
      const frame = base + i;
      const parent = caller[i] && base + caller[i];
      this.fn[frame] = adopted[func[i]];
      this.caller[frame] = parent;
      this.user[frame] = flags[i] & FrameFlag.USER ? 1 : 0;
      this.inlined[frame] = flags[i] & FrameFlag.INLINED ? 1 : 0;
      this.file[frame] = file[i] && fileBase + file[i];
      this.nextSibling[frame] = this.firstCallee[parent];
      this.firstCallee[parent] = frame;
    }
  }

  markRecursion() {
    const timesOnStack = new Uint32Array(functions.length);
    let at = 0;
    let callee = this.firstCallee[0];
    while (callee || at) {
      if (callee) {
        at = callee;
        this.recursive[at] = timesOnStack[this.fn[at]]++ ? 1 : 0;
        callee = this.firstCallee[at];
      } else {
        timesOnStack[this.fn[at]]--;
        callee = this.nextSibling[at];
        at = this.caller[at];
      }
    }
  }
}

/** See SamplesData. One recording follows the other, each in the order of time. */
class Samples {
  /** @param {number} count */
  constructor(count) {
    /** In microseconds. */
    this.time = new Float64Array(count);
    this.cpu = new Uint16Array(count);
    this.kind = new Uint8Array(count);
    this.frame = new Uint32Array(count);
    this.weight = new Float64Array(count).fill(1);
    this.calls = new Float64Array(HAS_CALLS ? count : 0);
    /** A thread's number; see `threads`. */
    this.thread = new Uint32Array(count);
  }

  /** @param {RecordingData} recording @param {number} base @param {number} frameBase */
  add(recording, base, frameBase) {
    const data = recording.samples;
    this.time.set(unpack(data.timeUs), base);
    this.cpu.set(unpack(data.cpu), base);
    this.kind.set(unpack(data.kind), base);
    if (data.weight) this.weight.set(unpack(data.weight), base);
    if (data.calls) this.calls.set(unpack(data.calls), base);
    const frame = unpack(data.frame);
    for (let i = 0; i < data.count; i++) this.frame[base + i] = frame[i] && frameBase + frame[i];
    if (!HAS_TASKS || !data.thread) return;
    const [own, adopted] = [unpack(data.thread), adoptThreads(recording)];
    for (let i = 0; i < data.count; i++) {
      const number = (this.thread[base + i] = adopted[own[i]]);
      if (number) threads[number - 1].weight += this.weight[base + i];
    }
  }
}

/** One recording, or the sum of those on one side of a diff. */
class Profile {
  /** @param {RecordingData[]} recordings */
  constructor(recordings) {
    this.recordings = recordings;
    this.fromUs = Math.min(...recordings.map(({ fromUs }) => fromUs));
    this.toUs = Math.max(this.fromUs + 1, ...recordings.map(({ toUs }) => toUs));
    this.cpus = [...new Set(recordings.flatMap(({ cpus }) => cpus))].sort((a, b) => a - b);
    this.cpuCount = Math.max(0, ...this.cpus) + 1;
    this.marks = recordings.flatMap(({ marks }) => marks);
    this.console = recordings.length === 1 ? recordings[0].console : [];
    this.files = recordings.flatMap(({ files }) => files);
    this.frames = new Frames(recordings.reduce((sum, { frames }) => sum + frames.count - 1, 1));
    this.samples = new Samples(recordings.reduce((sum, { samples }) => sum + samples.count, 0));
    const base = { frame: 0, sample: 0, file: 0 };
    for (const recording of recordings) {
      this.frames.add(recording, base.frame, base.file);
      this.samples.add(recording, base.sample, base.frame);
      base.frame += recording.frames.count - 1;
      base.sample += recording.samples.count;
      base.file += recording.files.length;
    }
    this.frames.markRecursion();
  }
}

/** @param {number[]} indices */
function profileOf(indices) {
  return new Profile(indices.map((index) => pageData.recordings[index]));
}

/** In a diff, the side after the change. */
const mainProfile = profileOf(pageData.diff?.after ?? [0]);
const baselineProfile = pageData.diff && profileOf(pageData.diff.before);

/** -1 if no stack has it. */
const cutFunction = functions.findIndex(
  ({ bucket, group, name }) => bucket && !group && name === "[cut]",
);

/** [cut] and the groups are marks on stacks, with no row among the functions. @param {number} fn */
function isStackMark(fn) {
  return fn === cutFunction || Boolean(functions[fn]?.group);
}
