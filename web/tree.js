// Stacks merged by function, from the callers down or inverted. Children are found on demand, so
// a tree costs only as much as is shown of it.

class CallNode {
  /**
   * @param {Selected} selected
   * @param {boolean} inverted
   * @param {CallNode | null} parent
   * @param {number} frame any of the frames that it merges
   */
  constructor(selected, inverted, parent, frame) {
    const { frames } = selected.profile;
    this.selected = selected;
    this.inverted = inverted;
    this.parent = parent;
    /** @type {number} 0 for the root, which stands for all samples */
    this.depth = parent ? parent.depth + 1 : 0;
    /** The index in `functions`; -1 for the root. */
    this.fn = parent ? frames.fn[frame] : -1;
    this.inlined = Boolean(frames.inlined[frame]);
    this.user = Boolean(frames.user[frame]);
    /** Inverted, only the root's children have any. */
    this.self = 0;
    /** Likewise. */
    this.calls = 0;
    this.total = 0;
    /** @type {number[]} pairs of a frame and the weight that passes through it */
    this.strands = [];
    /** @type {CallNode[] | null} */
    this.found = null;
  }

  get name() {
    return this.parent ? functions[this.fn].name : "all";
  }

  get label() {
    return this.parent ? functions[this.fn].label : "all";
  }

  /** Tells it from its siblings. */
  get key() {
    return this.fn * 2 + Number(this.inlined);
  }

  /** @returns {CallNode[]} heaviest first */
  get children() {
    this.found ??= this.findChildren();
    return this.found;
  }

  /** @returns {CallNode[]} */
  findChildren() {
    const { frames } = this.selected.profile;
    /** @type {Map<number, CallNode>} */
    const children = new Map();
    this.eachNextStrand((frame, weight, self) => {
      const key = frames.fn[frame] * 2 + frames.inlined[frame];
      let child = children.get(key);
      if (!child) {
        child = new CallNode(this.selected, this.inverted, this, frame);
        children.set(key, child);
      }
      child.strands.push(frame, weight);
      child.total += weight;
      child.self += self;
      if (self) child.calls += this.selected.frameCalls[frame];
    });
    return [...children.values()].sort((a, b) => b.total - a.total || compareNames(a, b));
  }

  /** @param {(frame: number, weight: number, self: number) => void} visit */
  eachNextStrand(visit) {
    const { frameSelf, frameTotal, profile } = this.selected;
    const { caller, firstCallee, nextSibling } = profile.frames;
    if (this.inverted && !this.parent) {
      for (let frame = 1; frame < frameSelf.length; frame++) {
        if (frameSelf[frame]) visit(frame, frameSelf[frame], frameSelf[frame]);
      }
      return;
    }
    for (let i = 0; i < this.strands.length; i += 2) {
      const frame = this.strands[i];
      if (this.inverted) {
        if (caller[frame]) visit(caller[frame], this.strands[i + 1], 0);
        continue;
      }
      for (let callee = firstCallee[frame]; callee; callee = nextSibling[callee]) {
        if (frameTotal[callee]) visit(callee, frameTotal[callee], frameSelf[callee]);
      }
    }
  }
}

/** @param {{name: string}} a @param {{name: string}} b */
function compareNames(a, b) {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

/** @param {Selected} selected @param {boolean} inverted */
function newCallTree(selected, inverted) {
  const root = new CallNode(selected, inverted, null, 0);
  root.total = selected.total;
  root.strands.push(0, selected.total);
  return root;
}

/**
 * Names a node in a way that outlasts a change of the selection.
 * @param {{key: number, parent: any}} node
 */
function nodePath(node) {
  const keys = [];
  for (let at = node; at.parent; at = at.parent) keys.push(at.key.toString(36));
  return keys.reverse().join(".");
}

/**
 * The node with that path, or the nearest of its ancestors that the tree has.
 * @template {{key: number, children: T[]}} T
 * @param {T} root
 * @param {string} path
 */
function nodeAt(root, path) {
  let node = root;
  for (const step of path.split(".")) {
    const child = node.children.find(({ key }) => key === parseInt(step, 36));
    if (!child) break;
    node = child;
  }
  return node;
}
