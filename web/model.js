// Counts the samples in the selected time and on the selected vCPUs, as `qprof report` does.

/** A profile with the reader's filter applied. Whatever is costly is worked out on first use. */
class Selected {
  /**
   * @param {Profile} profile
   * @param {{from: number, to: number} | null} range
   * @param {number[]} cpus none for all
   */
  constructor(profile, range, cpus) {
    this.profile = profile;
    this.frameSelf = new Float64Array(profile.frames.fn.length);
    /** Weights by Kind, including the samples that have no frame. */
    this.kinds = new Float64Array(KIND_NAMES.length);
    /** The indices of the selected samples that have a frame. */
    this.samples = this.countSamples(range ?? { from: -Infinity, to: Infinity }, cpus);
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
    /** @type {{self: Float64Array, total: Float64Array} | null} */
    this.sums = null;
  }

  /** @param {{from: number, to: number}} range @param {number[]} cpus */
  countSamples({ from, to }, cpus) {
    const { time, frame, cpu, kind, weight } = this.profile.samples;
    const { kinds, frameSelf } = this;
    const wanted = new Uint8Array(this.profile.cpuCount).fill(cpus.length ? 0 : 1);
    for (const index of cpus) wanted[index] = 1;
    const kept = new Uint32Array(time.length);
    let count = 0;
    for (let i = 0; i < time.length; i++) {
      if (time[i] < from || time[i] >= to || !wanted[cpu[i]]) continue;
      kinds[kind[i]] += weight[i];
      if (!frame[i]) continue;
      frameSelf[frame[i]] += weight[i];
      kept[count++] = i;
    }
    return kept.subarray(0, count);
  }

  /** The root of the call tree. @param {boolean} inverted */
  tree(inverted) {
    return (this.trees[Number(inverted)] ??= newCallTree(this, inverted));
  }

  /** Weights by function index. Recursion counts once, and [cut] is no function. */
  get byFunction() {
    if (this.sums) return this.sums;
    const { fn, recursive } = this.profile.frames;
    const self = new Float64Array(functions.length);
    const total = new Float64Array(functions.length);
    for (let frame = 1; frame < fn.length; frame++) {
      if (fn[frame] === cutFunction) continue;
      self[fn[frame]] += this.frameSelf[frame];
      if (!recursive[frame]) total[fn[frame]] += this.frameTotal[frame];
    }
    return (this.sums = { self, total });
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

/**
 * Keeps the last result for as long as the key stays the same.
 * @template T
 * @param {() => string} keyOf
 * @param {() => T} compute
 * @returns {() => T}
 */
function remembered(keyOf, compute) {
  /** @type {{key: string, value: T} | null} */
  let last = null;
  return () => {
    const key = keyOf();
    if (last?.key !== key) last = { key, value: compute() };
    return last.value;
  };
}

/** The profile that the timeline and the tables show. */
function currentProfile() {
  return state.baseline && baselineProfile ? baselineProfile : mainProfile;
}

/** The same object for as long as the filter stays the same. */
const currentSelection = remembered(
  () => `${state.range} ${state.cpus} ${state.baseline}`,
  () => new Selected(currentProfile(), selectedRange(), selectedCpus()),
);

/**
 * 1 for each function whose name the search matches; null without a search. Case matters only if
 * the search has a capital, and one that is no regular expression is taken literally.
 */
const searchMatches = remembered(
  () => state.search,
  () => {
    if (!state.search) return null;
    const flags = /[A-Z]/.test(state.search) ? "" : "i";
    /** @type {RegExp | null} */
    let pattern;
    try {
      pattern = new RegExp(state.search, flags);
    } catch {
      pattern = null;
    }
    // So that "[user]" finds the bucket, not every name with one of those letters.
    if (/^\[\w+\]$/.test(state.search)) pattern = null;
    return Uint8Array.from(functions, ({ name }) =>
      Number(name.includes(state.search) || Boolean(pattern?.test(name))),
    );
  },
);
