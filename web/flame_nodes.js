// What the flame graph's boxes stand for: their tree, their colour and their facts.

/** One call path on both sides of a diff. */
class DiffNode {
  /**
   * @param {DiffNode | null} parent
   * @param {CallNode} either
   */
  constructor(parent, either) {
    this.parent = parent;
    this.key = either.key;
    this.fn = either.fn;
    this.name = either.name;
    this.label = either.label;
    this.depth = either.depth;
    /** @type {(CallNode | null)[]} before and after */
    this.sides = [null, null];
    /** @type {DiffNode[] | null} */
    this.found = null;
  }

  /** @param {number} side 0 before, 1 after @param {"self" | "total"} measure */
  share(side, measure = "total") {
    const node = this.sides[side];
    return node?.total ? node[measure] / node.selected.total : 0;
  }

  /** Its width. Both sides count, so that what vanished keeps a box. */
  get total() {
    return this.share(0) + this.share(1);
  }

  /** @returns {DiffNode[]} */
  get children() {
    if (this.found) return this.found;
    /** @type {Map<number, DiffNode>} */
    const merged = new Map();
    this.sides.forEach((node, side) => {
      for (const child of node?.children ?? []) {
        const pair = merged.get(child.key) ?? new DiffNode(this, child);
        pair.sides[side] = child;
        merged.set(child.key, pair);
      }
    });
    return (this.found = [...merged.values()].sort((a, b) => b.total - a.total));
  }
}

/** @typedef {{key: number, fn: number, name: string, label: string, depth: number, total: number,
 *   parent: FlameNode | null, children: FlameNode[]}} FlameNode */

/** @returns {FlameNode} */
function newFlameTree() {
  if (!baselineProfile) return currentSelection().tree(state.inverted);
  const sides = [otherSelection(), currentSelection()];
  const roots = (state.baseline ? sides.reverse() : sides).map((side) => side.tree(state.inverted));
  const root = new DiffNode(null, roots[0]);
  root.sides = roots;
  return root;
}

const flameTree = remembered(() => `${filterKey()} ${state.inverted}`, newFlameTree);

/** Empty if there is something to draw. @param {FlameNode} root */
function whyNoFlame(root) {
  if (!root.total) return currentProfile().recordings[0].whyEmpty ?? "No samples are selected.";
  // Otherwise every function would seem to be new, or gone.
  if (root instanceof DiffNode && root.sides.some((side) => !side?.total)) {
    return "Only one side has samples in this selection, so there is nothing to compare.";
  }
  return "";
}

const verdictsByName = new Map(pageData.diff?.result.functions.map((row) => [row.name, row]));

/** @param {DiffNode} node */
function verdictOf({ fn, name }) {
  return isStackMark(fn) ? undefined : verdictsByName.get(name);
}

/** @type {[string, string][]} */
const FLAME_LEGEND = pageData.diff
  ? [
      ["slower-fill", "slower"],
      ["faster-fill", "faster"],
      ["idle", "same; pale is within the noise"],
    ]
  : [
      ["kernel", "kernel"],
      ["user", "user"],
      ["inlined", mainProfile.recordings[0].inlines ? "inlined" : "inlined (needs --inline)"],
      ["cut", "cut stack"],
    ];

/** @param {{fn: number, name: string, inlined: boolean, user: boolean}} node */
function frameCategory(node) {
  if (node.fn === cutFunction) return "cut";
  if (["[idle]", "[blocked]", "[preempted]"].includes(node.name)) return "idle";
  if (isStackMark(node.fn)) return "idle";
  if (node.inlined) return "inlined";
  return node.user ? "user" : "kernel";
}

/** @param {DiffNode} node */
function changePaint(node) {
  // When one function grows, all other shares shrink. The scale takes that out.
  const before = node.share(0) * (pageData.diff?.result.scale ?? 1);
  const after = node.share(1);
  const change = Math.abs(after - before) / Math.max(before, after);
  const row = verdictOf(node);
  const direction = after > before ? "slower" : "faster";
  const proven = row?.verdict === direction || row?.total.verdict === direction;
  return { name: `${direction}-fill`, strength: proven ? 0.45 + 0.55 * change : 0.25 * change };
}

/** A colour's name, and its opacity; a diff has grey beneath. @param {FlameNode} node */
function flamePaint(node) {
  if (node.parent && node instanceof DiffNode) return changePaint(node);
  if (node.parent && node instanceof CallNode) {
    // A shade of its own sets a function off from its neighbours.
    return { name: frameCategory(node), strength: 1 - ((node.fn * 3) % 5) * 0.06 };
  }
  return { name: "idle", strength: 1 };
}

/** @param {FlameNode} node */
function flameLabel(node) {
  if (!(node instanceof DiffNode)) return node.label;
  if (!node.sides[1]) return `${node.label} (gone)`;
  return node.sides[0] ? node.label : `${node.label} (new)`;
}

/** @param {number} weight @param {Selected} selected */
function formatWeight(weight, { total }) {
  return `${formatPercent(weight, total)} · ${describeWeight(weight)}`;
}

/** @param {DiffNode} node @param {"self" | "total"} measure */
function formatShares(node, measure) {
  return [0, 1].map((side) => formatPercent(node.share(side, measure), 1)).join(" → ");
}

/** Empty unless the workload was marked. @param {DiffAmounts} amounts */
function formatSeconds({ before_seconds: before, after_seconds: after }) {
  if (before === undefined || after === undefined) return "";
  return `${before.toFixed(3)} → ${after.toFixed(3)}`;
}

/** @param {CallNode | null} side */
function sideAmount(side) {
  return describeWeight(side?.total ?? 0);
}

/** @param {DiffNode} node @returns {[string, string][]} */
function changeFacts(node) {
  if (!node.parent) return [["Total", node.sides.map(sideAmount).join(" → ")]];
  const row = verdictOf(node);
  return [
    ["Total", formatShares(node, "total")],
    ["Self", formatShares(node, "self")],
    ["Function's seconds", row ? formatSeconds(row.total) : ""],
    ["Function's verdict", row ? `self ${row.verdict}, total ${row.total.verdict}` : ""],
  ];
}

/** @param {CallNode} node @returns {[string, string][]} */
function weightFacts(node) {
  const { selected, fn } = node;
  /** @type {[string, string]} */
  const total = ["Total", formatWeight(node.total, selected)];
  if (!node.parent) return [total];
  if (fn === cutFunction) return [total, ["Kind", "stacks whose outer callers are unknown"]];
  if (isStackMark(fn)) return [total, ["Kind", "a process or a thread"]];
  const { image, file, recording, drift } = functions[fn];
  return [
    total,
    ["Self", formatWeight(node.self, selected)],
    ["In all stacks", formatWeight(selected.byFunction.total[fn], selected)],
    ["Kind", frameCategory(node)],
    ["Image", image === null ? "" : recording.images[image]],
    ["File", file === null ? "" : recording.files[file]],
    ["Caution", drift ? "drift gathers samples here, so its share is too high" : ""],
  ];
}

/** @param {FlameNode} node */
function flameFacts(node) {
  const facts =
    node instanceof DiffNode ? changeFacts(node) : weightFacts(/** @type {CallNode} */ (node));
  return facts.filter(([, value]) => value);
}
