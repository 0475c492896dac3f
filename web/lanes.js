// The timeline's lanes: vCPUs, processes or threads. The chosen ones filter every view.

/** Beyond so many lanes of tasks, small ones share a lane. */
const MOST_LANES = 24;
/** The share of the samples below which a task is small. */
const SMALL_SHARE = 0.01;

/**
 * @typedef {object} Lane
 * @property {string} key names it in the state
 * @property {string} name
 * @property {string} detail the guest's id, or how many tasks share the lane
 * @property {number[]} members its vCPU, or its threads' numbers
 * @typedef {Lane & {family: string, weight: number, tasks: number}} TaskLane
 */

/**
 * The thread's name, after that of its process if that adds to it.
 * @param {Thread} thread
 * @param {"name" | "numbered"} form
 */
function threadName(thread, form) {
  const { process } = thread;
  if (process.bucket) return thread[form];
  return thread[form] === process.name ? process[form] : `${process[form]}/${thread[form]}`;
}

/**
 * @param {TaskLane[]} lanes
 * @param {string} key
 * @param {string} name
 * @param {boolean} partial whether other tasks of that name have lanes of their own
 * @returns {TaskLane}
 */
function sharedLane(lanes, key, name, partial = false) {
  if (lanes.length === 1) return lanes[0];
  const tasks = lanes.reduce((sum, lane) => sum + lane.tasks, 0);
  const members = lanes.flatMap((lane) => lane.members);
  const detail = partial ? `(${formatCount(tasks)} more)` : `×${formatCount(tasks)}`;
  return { key, name, detail, members, family: name, weight: totalWeight(lanes), tasks };
}

/** @param {TaskLane[]} lanes */
function totalWeight(lanes) {
  return lanes.reduce((sum, { weight }) => sum + weight, 0);
}

/** @param {TaskLane[]} lanes */
function busiestFirst(lanes) {
  return lanes.sort((a, b) => b.weight - a.weight);
}

/**
 * Of too many lanes, the small ones of one name are joined, and then all that come last.
 * @param {TaskLane[]} lanes
 */
function fewLanes(lanes) {
  if (lanes.length <= MOST_LANES) return busiestFirst(lanes);
  const least = SMALL_SHARE * totalWeight(lanes);
  const kept = lanes.filter(({ weight }) => weight >= least);
  /** @type {Map<string, TaskLane[]>} */
  const families = new Map();
  for (const lane of lanes.filter(({ weight }) => weight < least)) {
    const family = families.get(lane.family) ?? [];
    families.set(lane.family, family);
    family.push(lane);
  }
  const large = new Set(kept.map(({ family }) => family));
  for (const [name, family] of families) {
    // A task's own key starts with its id or a colon, so none looks like this.
    kept.push(sharedLane(family, `*:${name}`, name, large.has(name)));
  }
  const rest = busiestFirst(kept).splice(MOST_LANES - 1);
  return rest.length ? [...kept, sharedLane(rest, "*", "[others]")] : kept;
}

function newProcessLanes() {
  /** @type {Map<string, TaskLane>} */
  const lanes = new Map();
  threads.forEach(({ process: { key, name, numbered, id }, weight }, index) => {
    const lane = lanes.get(key) ??
      { key, name: numbered, detail: id, members: [], family: name, weight: 0, tasks: 1 };
    lane.members.push(index + 1);
    lane.weight += weight;
    lanes.set(key, lane);
  });
  return fewLanes([...lanes.values()]);
}

/** Of the selected processes alone, so that choosing one brings out its threads. */
function newThreadLanes() {
  const wanted = threadsOfChosen(PROCESS_LANES);
  const lanes = threads.map((thread, index) => ({
    key: thread.key,
    name: threadName(thread, "numbered"),
    detail: thread.id,
    members: [index + 1],
    family: threadName(thread, "name"),
    weight: thread.weight,
    tasks: 1,
  }));
  return fewLanes(lanes.filter((_, index) => wanted[index + 1]));
}

/**
 * @typedef {object} LaneKind
 * @property {string} id the value of state.lanes
 * @property {string} title
 * @property {string} noun
 * @property {() => Lane[]} lanes the same array for as long as they stay the same
 * @property {() => string[]} chosen the keys of those that are selected; none for all
 * @property {(keys: string[]) => void} choose
 */

/** @param {string} text */
function linesOf(text) {
  return text ? text.split("\n") : [];
}

/** @type {LaneKind} */
const CPU_LANES = {
  id: "cpu",
  title: "vCPUs",
  noun: "vCPU",
  lanes: remembered(
    () => String(state.baseline),
    () =>
      currentProfile().cpus.map((cpu) => (
        { key: String(cpu), name: `vCPU ${cpu}`, detail: "", members: [cpu] }
      )),
  ),
  chosen: () => selectedCpus().map(String),
  choose: (keys) => setState({ cpus: keys.map(Number).sort((a, b) => a - b).join(",") }),
};

/** @type {LaneKind} */
const PROCESS_LANES = {
  id: "process",
  title: "Processes",
  noun: "process",
  lanes: remembered(() => "", newProcessLanes),
  chosen: () => linesOf(state.process),
  // Other processes have other lanes of threads.
  choose: (keys) => setState({ process: keys.join("\n"), thread: "" }),
};

/** @type {LaneKind} */
const THREAD_LANES = {
  id: "thread",
  title: "Threads",
  noun: "thread",
  lanes: remembered(() => state.process, newThreadLanes),
  chosen: () => linesOf(state.thread),
  choose: (keys) => setState({ thread: keys.join("\n") }),
};

const LANE_KINDS = HAS_TASKS ? [CPU_LANES, PROCESS_LANES, THREAD_LANES] : [CPU_LANES];

/** The first that has more to tell than the vCPUs do. */
function suitableLanes() {
  const real = threads.filter(({ bucket }) => !bucket);
  const programs = real.filter(({ process }) => !process.bucket).map(({ process }) => process.key);
  if (new Set(programs).size > 1) return PROCESS_LANES;
  return real.length > 2 * mainProfile.cpus.length ? THREAD_LANES : CPU_LANES;
}

const DEFAULT_LANES = suitableLanes();

function currentLanes() {
  return LANE_KINDS.find(({ id }) => id === state.lanes) ?? DEFAULT_LANES;
}

/** By thread number, 1 for each that is in a chosen lane. @param {LaneKind} kind */
function threadsOfChosen(kind) {
  const keys = kind.chosen();
  const wanted = new Uint8Array(threads.length + 1);
  if (!keys.length) return wanted.fill(1);
  for (const { key, members } of kind.lanes()) {
    if (keys.includes(key)) for (const number of members) wanted[number] = 1;
  }
  return wanted;
}

/** By thread number, 1 for each that the filter lets pass. */
function selectedThreads() {
  return threadsOfChosen(state.thread ? THREAD_LANES : PROCESS_LANES);
}

/** @param {LaneKind} kind @param {string} key @param {boolean} adding to those that are chosen */
function toggleLane(kind, key, adding) {
  const before = kind.chosen();
  const others = before.filter((each) => each !== key);
  const wasOn = others.length < before.length;
  if (adding) kind.choose(wasOn ? others : [...others, key]);
  else kind.choose(wasOn && !others.length ? [] : [key]);
}

/** @param {Lane} lane */
function laneTitle({ name, detail }) {
  return detail ? `${name} ${detail}` : name;
}
