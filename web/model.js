// Counts the samples of the selected time, vCPUs and threads, as `qprof report` does.

/** Where `time` belongs among rising times. @param {Float64Array} times @param {number} time */
function firstFrom(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * For each recording, the first index of its samples in the range and the one after the last.
 * @param {Profile} profile
 * @param {{from: number, to: number} | null} range
 */
function sampleSpans({ recordings, samples }, range) {
  let end = 0;
  return recordings.map(({ samples: { count } }) => {
    const base = end;
    end += count;
    const times = samples.time.subarray(base, end);
    return range ? [range.from, range.to].map((time) => base + firstFrom(times, time)) : [base, end];
  });
}

/** A profile with the reader's filter applied. Whatever is costly is worked out on first use. */
class Selected {
  /** @param {Profile} profile */
  constructor(profile) {
    const cpus = selectedCpus();
    this.profile = profile;
    this.frameSelf = new Float64Array(profile.frames.fn.length);
    this.frameCalls = new Float64Array(profile.frames.fn.length);
    /** Weights by Kind, including the samples that have no frame, and those of any thread. */
    this.kinds = new Float64Array(KIND_NAMES.length);
    /** 1 for each selected vCPU. */
    this.wanted = new Uint8Array(profile.cpuCount).fill(cpus.length ? 0 : 1);
    for (const index of cpus) this.wanted[index] = 1;
    this.wantedThreads = selectedThreads();
    /** Weights by thread number, whichever threads are selected. */
    this.byThread = new Float64Array(threads.length + 1);
    this.spans = sampleSpans(profile, selectedRange());
    for (const [first, end] of this.spans) this.countSamples(first, end);
    this.frameSelf[0] = 0;
    /** @type {Uint32Array | null} */
    this.listed = null;
    this.frameTotal = this.frameSelf.slice();
    const { frameTotal } = this;
    const { caller } = profile.frames;
    for (let frame = caller.length - 1; frame > 0; frame--) {
      frameTotal[caller[frame]] += frameTotal[frame];
    }
    /** What every share is a part of. */
    this.total = frameTotal[0];
    /** @type {CallNode[]} */
    this.trees = [];
    /** @type {{self: Float64Array, total: Float64Array, calls: Float64Array} | null} */
    this.sums = null;
  }

  /** @param {number} first @param {number} end */
  countSamples(first, end) {
    const { frame, cpu, kind, weight, thread } = this.profile.samples;
    const { kinds, frameSelf, wanted, wantedThreads, byThread } = this;
    for (let i = first; i < end; i++) {
      const amount = weight[i] * wanted[cpu[i]];
      kinds[kind[i]] += amount;
      byThread[thread[i]] += amount;
      frameSelf[frame[i]] += amount * wantedThreads[thread[i]];
    }
    const { calls } = this.profile.samples;
    for (let i = first; HAS_CALLS && i < end; i++) {
      this.frameCalls[frame[i]] += calls[i] * wanted[cpu[i]] * wantedThreads[thread[i]];
    }
  }

  /** The indices of the selected samples that have a frame. */
  get samples() {
    if (this.listed) return this.listed;
    const { frame, cpu, thread } = this.profile.samples;
    const kept = new Uint32Array(frame.length);
    let count = 0;
    for (const [first, end] of this.spans) {
      for (let i = first; i < end; i++) {
        if (frame[i] && this.wanted[cpu[i]] && this.wantedThreads[thread[i]]) kept[count++] = i;
      }
    }
    return (this.listed = kept.subarray(0, count));
  }

  /** The root of the call tree. @param {boolean} inverted */
  tree(inverted) {
    return (this.trees[Number(inverted)] ??= newCallTree(this, inverted));
  }

  /** Weights by function index. Recursion counts once. */
  get byFunction() {
    if (this.sums) return this.sums;
    const { fn, recursive } = this.profile.frames;
    const self = new Float64Array(functions.length);
    const total = new Float64Array(functions.length);
    const calls = new Float64Array(functions.length);
    for (let frame = 1; frame < fn.length; frame++) {
      if (isStackMark(fn[frame])) continue;
      calls[fn[frame]] += this.frameCalls[frame];
      self[fn[frame]] += this.frameSelf[frame];
      if (!recursive[frame]) total[fn[frame]] += this.frameTotal[frame];
    }
    return (this.sums = { self, total, calls });
  }

  /** The weight of the stacks that hold any of these functions. @param {Uint8Array} matches */
  matchedWeight(matches) {
    const { fn, caller } = this.profile.frames;
    const covered = new Uint8Array(fn.length);
    let weight = 0;
    for (let frame = 1; frame < fn.length; frame++) {
      covered[frame] = covered[caller[frame]] | matches[fn[frame]];
      if (covered[frame]) weight += this.frameSelf[frame];
    }
    return weight;
  }
}

/** The profile that the timeline and the tables show. */
function currentProfile() {
  return state.baseline && baselineProfile ? baselineProfile : mainProfile;
}

/** The same object for as long as the filter stays the same. */
const currentSelection = remembered(
  () => `${filterKey()} ${state.baseline}`,
  () => new Selected(currentProfile()),
);

/** The other side of a diff, under the same filter. */
const otherSelection = remembered(
  () => `${filterKey()} ${state.baseline}`,
  () => new Selected(state.baseline || !baselineProfile ? mainProfile : baselineProfile),
);

/**
 * 1 for each function whose name or alias the search matches; null without a search. Case matters
 * only if the search has a capital, and one that is no regular expression is taken literally.
 * @param {string} typed
 */
function findMatches(typed) {
  const search = typed.trim();
  if (!search) return null;
  /** @type {RegExp | null} */
  let pattern;
  try {
    pattern = new RegExp(search, /[A-Z]/.test(search) ? "" : "i");
  } catch {
    pattern = null;
  }
  // So that "[user]" or "gzip+?" finds the bucket, not every name with one of those letters.
  if (/^(\[\w+\]|[\w.+-]+\+\?)$/.test(search)) pattern = null;
  return Uint8Array.from(functions, ({ name, aliases = [] }) =>
    Number([name, ...aliases].some((each) => each.includes(search) || pattern?.test(each))),
  );
}

const searchMatches = remembered(
  () => state.search,
  () => findMatches(state.search),
);

/** In a diff, it turns to the other side if only that has a match. @param {string} search */
function searchFor(search) {
  const matches = pageData.diff && findMatches(search);
  const turns =
    matches && !currentSelection().matchedWeight(matches) && otherSelection().matchedWeight(matches);
  setState({ search, baseline: state.baseline !== Boolean(turns) });
}
