// The call tree as an outline, from the callers down or inverted.

const TREE_OPEN_SHARE = 0.1; // Heavier calls start out open.
const TREE_OPEN_AT_ONCE = 10000;
const TREE_INDENT_PIXELS = 14;

/** Whether a node lies on a stack that the search matches. @param {CallNode} node */
function liesOnMatch(node) {
  const wanted = framesOnMatch();
  return !wanted || followsMatch(node) || node.strands.some((frame, i) => i % 2 === 0 && wanted[frame]);
}

/** Whether the search matches the node or one of its ancestors. @param {CallNode} node */
function followsMatch(node) {
  const matches = searchMatches();
  for (let at = node; at.parent; at = at.parent) {
    if (matches?.[at.fn]) return true;
  }
  return false;
}

/** Going down the tree, the callers of the heaviest call that the search matches. */
function framesAboveBestMatch() {
  const matches = searchMatches();
  const { frameTotal, profile } = currentSelection();
  const { fn, caller } = profile.frames;
  let best = 0;
  for (let frame = 1; matches && frame < fn.length; frame++) {
    if (matches[fn[frame]] && frameTotal[frame] > (best && frameTotal[best])) best = frame;
  }
  /** @type {Set<number>} */
  const above = new Set();
  for (let frame = caller[best]; frame; frame = caller[frame]) above.add(frame);
  return above;
}

class TreeView {
  /** @param {HTMLElement} panel */
  constructor(panel) {
    /** @type {Map<string, boolean>[]} what the reader opened or closed, by inversion and path */
    this.choices = [new Map(), new Map()];
    /** @type {{node: CallNode, path: string, open: boolean}[]} */
    this.rows = [];
    this.searched = "";
    this.aboveBestMatch = remembered(rowsKey, framesAboveBestMatch);
    this.list = new VirtualList({
      name: "tree",
      label: "Call tree",
      role: "treegrid",
      columns: [
        ...weightColumns("total", "Total"),
        ...weightColumns("self", "Self"),
        ...callColumns(),
        textColumn("name", "Function", "minmax(var(--tree-width), 1fr)"),
      ],
      row: (index) => this.row(index),
      onChoose: (index) => setState({ node: this.rows[index].path, fn: this.rows[index].node.fn }),
      onOpen: (index) => this.setOpen(index, !this.rows[index].open),
      onKey: (key, index) => this.press(key, index),
    });
    panel.append(styled("div", "panes", this.list.element));
  }

  get opened() {
    return this.choices[Number(state.inverted)];
  }

  /** A row that the reader closed would hide what a new search finds. */
  forgetClosed() {
    for (const choices of this.choices) {
      for (const [path, open] of choices) if (!open) choices.delete(path);
    }
  }

  draw() {
    if (state.search !== this.searched) this.forgetClosed();
    this.searched = state.search;
    const root = currentSelection().tree(state.inverted);
    const chosen = nodeAt(root, state.node);
    for (let at = chosen.parent; at?.parent; at = at.parent) this.opened.set(nodePath(at), true);
    this.rows = [];
    this.addRows(root, "", Boolean(searchMatches()));
    const depth = this.rows.reduce((most, { node }) => Math.max(most, node.depth), 0);
    this.list.element.style.setProperty("--tree-width", `${depth * TREE_INDENT_PIXELS + 320}px`);
    let cursor = this.rows.findIndex(({ node }) => node === chosen);
    const matches = searchMatches();
    if (cursor < 0 && matches) cursor = this.rows.findIndex(({ node }) => matches[node.fn]);
    this.list.show(this.rows.length, cursor, whyNoRows("function"));
  }

  /**
   * @param {CallNode} parent
   * @param {string} prefix of its children's paths
   * @param {boolean} seeking whether to open the heaviest way to a match
   */
  addRows(parent, prefix, seeking) {
    parent.children.filter(liesOnMatch).forEach((node, rank) => {
      const path = prefix + node.key.toString(36);
      const heavy = !state.inverted && node.total >= TREE_OPEN_SHARE * node.selected.total;
      const leads = seeking && this.leadsToMatch(node, rank);
      const open = this.opened.get(path) ?? (searchMatches() ? leads : heavy);
      this.rows.push({ node, path, open });
      if (open) this.addRows(node, `${path}.`, leads);
    });
  }

  /** @param {CallNode} node @param {number} rank among its siblings that are shown */
  leadsToMatch(node, rank) {
    if (state.inverted) return rank === 0 && !followsMatch(node);
    const above = this.aboveBestMatch();
    return node.strands.some((frame, i) => i % 2 === 0 && above.has(frame));
  }

  /** @param {number} index @returns {ListRow} */
  row(index) {
    const { node, open } = this.rows[index];
    const whole = node.selected.total;
    const branches = node.children.length > 0;
    const opener = styled("span", branches ? "list-opener" : "list-leaf");
    opener.style.marginLeft = `${(node.depth - 1) * TREE_INDENT_PIXELS}px`;
    const name = styled("span", "", opener, nameCell(node.fn, node.inlined));
    const calls = callCells(node.calls, node.total);
    return {
      cells: [...weightCells(node.total, whole), ...weightCells(node.self, whole), ...calls, name],
      attributes: {
        "data-name": node.name,
        "data-self": node.self,
        "data-total": node.total,
        "aria-level": node.depth,
        ...(branches && { "aria-expanded": open }),
      },
    };
  }

  /** @param {number} index @param {boolean} open */
  setOpen(index, open) {
    this.opened.set(this.rows[index].path, open);
    this.draw();
  }

  /** Level by level, as far as stays fast. @param {number} index */
  openAll(index) {
    const queue = [this.rows[index].node];
    for (const node of queue) {
      if (queue.length > TREE_OPEN_AT_ONCE) break;
      this.opened.set(nodePath(node), true);
      node.children.forEach((child) => queue.push(child));
    }
    this.draw();
  }

  /** @param {string} key @param {number} index */
  press(key, index) {
    const { node, open } = this.rows[index];
    if (key === "*") {
      this.openAll(index);
    } else if (key === "ArrowRight") {
      if (!open) this.setOpen(index, true);
      else if (this.rows[index + 1]?.node.parent === node) this.list.choose(index + 1);
    } else if (key === "ArrowLeft") {
      if (open && node.children.length) this.setOpen(index, false);
      else if (node.depth > 1) this.list.choose(this.rows.findIndex((r) => r.node === node.parent));
    } else {
      return false;
    }
    return true;
  }
}

registerView({
  id: "tree",
  title: "Call tree",
  invertible: true,
  keys: [
    ["↑ ↓", "Move"],
    ["← →", "Close or open a call"],
    ["*", "Open everything below"],
  ],
  create(panel) {
    const view = new TreeView(panel);
    return () => view.draw();
  },
});
