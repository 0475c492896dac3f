// The flame graph. It grows up from the callers, or hangs down from the sampled functions.

const FLAME_ROW = 19;
const FLAME_MIN_WIDTH = 1;

/**
 * Neighbours too narrow to see share a box. `narrow` then lists them, and `node` is the first.
 * @typedef {{node: FlameNode, x: number, width: number, narrow?: FlameNode[]}} FlameBox
 */

/** @param {FlameBox} parent @param {number} scale pixels for a weight of 1 */
function childBoxes(parent, scale) {
  /** @type {FlameBox[]} */
  const boxes = [];
  let { x } = parent;
  for (const node of parent.narrow ? [] : parent.node.children) {
    const width = node.total * scale;
    const last = boxes.at(-1);
    if (last?.narrow && last.width < FLAME_MIN_WIDTH) {
      last.narrow.push(node);
      last.width += width;
    } else {
      boxes.push({ node, x, width, narrow: width < FLAME_MIN_WIDTH ? [node] : undefined });
    }
    x += width;
  }
  return boxes;
}

/**
 * The boxes by depth and from the left.
 * @param {FlameNode} zoomed
 * @param {number} width
 */
function layOutFlame(zoomed, width) {
  /** @type {FlameBox[][]} */
  const rows = [];
  for (let node = zoomed.parent; node; node = node.parent) rows.unshift([{ node, x: 0, width }]);
  for (let row = [{ node: zoomed, x: 0, width }]; row.length; ) {
    rows.push(row);
    row = row.flatMap((box) => childBoxes(box, width / zoomed.total));
  }
  return rows;
}

/**
 * A narrow box stands for all beyond it too.
 * @param {FlameBox} box @param {Uint8Array} matches
 */
function boxMatches({ node, narrow }, matches) {
  if (!narrow) return matches[node.fn];
  return narrow.some((each) => {
    const shown = each instanceof DiffNode ? each.sides[Number(!state.baseline)] : each;
    const leadsOn = shown instanceof CallNode && !followsMatch(shown) && liesOnMatch(shown);
    return matches[each.fn] || leadsOn;
  });
}

class FlameGraph {
  /** @param {HTMLElement} panel */
  constructor(panel) {
    this.canvas = el("canvas", { id: "flame", tabindex: 0, role: "application" });
    this.extent = el("div", {}, this.canvas);
    this.scroller = el("div", { id: "flame-scroll" }, this.extent);
    this.status = el("span", { id: "flame-root", "aria-live": "polite" });
    this.reset = button("Reset zoom", () => setState({ zoom: "" }), { id: "flame-reset" });
    this.empty = el("p", { class: "empty" });
    /** @type {FlameBox[][]} */
    this.rows = [];
    this.zoomed = flameTree();
    /** The pixels of the graph that do not fit, and those of them that lie below the view. */
    this.hiddenHeight = 0;
    this.belowSight = 0;
    /** The keyboard's place. */
    this.cursor = this.zoomed;
    /** @type {FlameNode | undefined} */
    this.hovered = undefined;
    const bar = el("div", { class: "bar" }, this.reset, this.status, legend(FLAME_LEGEND));
    panel.append(bar, this.empty, this.scroller);
    this.listen();
  }

  listen() {
    const { canvas } = this;
    this.scroller.addEventListener("scroll", () => this.paint());
    canvas.addEventListener("mousemove", (event) => this.hover(event));
    canvas.addEventListener("mouseleave", () => this.hover(null));
    canvas.addEventListener("click", (event) => this.zoomTo(this.boxUnder(event)?.node));
    canvas.addEventListener("keydown", (event) => this.press(event));
    canvas.addEventListener("focus", () => this.paint());
    canvas.addEventListener("blur", () => this.hover(null));
  }

  draw() {
    const root = flameTree();
    const zoomed = nodeAt(root, state.zoom);
    const moved = zoomed !== this.zoomed || !this.rows.length;
    this.zoomed = zoomed;
    const obstacle = whyNoFlame(root);
    this.empty.hidden = !obstacle;
    this.empty.textContent = obstacle;
    this.scroller.hidden = Boolean(obstacle);
    this.reset.hidden = !zoomed.parent;
    this.describe(zoomed);
    if (obstacle) return;
    this.rows = layOutFlame(zoomed, this.canvas.clientWidth);
    const height = Math.max((this.rows.length + 1) * FLAME_ROW, this.scroller.clientHeight);
    this.extent.style.height = `${height}px`;
    // The graph stands on its root, so it keeps its distance from the bottom when its size changes.
    const hidden = height - this.scroller.clientHeight;
    if (!state.inverted && hidden !== this.hiddenHeight) {
      this.scroller.scrollTop = hidden - this.belowSight;
    }
    this.hiddenHeight = hidden;
    // A scroll bar may have come or gone.
    const width = this.canvas.clientWidth;
    if (width !== this.rows[0][0].width) this.rows = layOutFlame(zoomed, width);
    if (moved) {
      this.cursor = zoomed;
      this.scroller.scrollTop = state.inverted ? 0 : height;
      this.reveal(Math.min(zoomed.depth + 10, this.rows.length - 1));
      this.reveal(zoomed.depth);
    }
    this.paint();
  }

  /** @param {FlameNode} node */
  describe(node) {
    const { status } = this;
    const hint = pageData.diff ? " · widths are the mean of before and after" : "";
    const amount = el("span", { class: "muted" }, ` ${flameFacts(node)[0][1]}${hint}`);
    status.replaceChildren(el("strong", {}, node.label), amount);
    status.dataset.name = node.name;
    if (node instanceof DiffNode) {
      status.dataset.before = String(node.share(0));
      status.dataset.after = String(node.share(1));
    } else {
      status.dataset.total = String(node.total);
    }
  }

  /** Where a row starts on the canvas. @param {number} depth */
  rowTop(depth) {
    const top = state.inverted
      ? depth * FLAME_ROW
      : this.extent.offsetHeight - (depth + 1.5) * FLAME_ROW;
    return Math.round(top - this.scroller.scrollTop);
  }

  /** @param {number} depth */
  reveal(depth) {
    const top = this.rowTop(depth);
    this.scroller.scrollTop += top - clamp(top, 0, this.scroller.clientHeight - FLAME_ROW);
  }

  paint() {
    const height = this.scroller.clientHeight;
    if (height && this.extent.offsetHeight - height === this.hiddenHeight) {
      this.belowSight = this.hiddenHeight - this.scroller.scrollTop;
    }
    const context = prepareCanvas(this.canvas, height);
    const matches = searchMatches();
    const marked = this.canvas.matches(":focus-visible") ? this.cursor : null;
    this.rows.forEach((row, depth) => {
      const top = this.rowTop(depth);
      if (top < -FLAME_ROW || top > height) return;
      for (const box of row) {
        this.paintBox(context, box, top, matches);
        if (box.node !== marked && box.node !== this.hovered) continue;
        context.strokeStyle = colour("text");
        context.strokeRect(Math.round(box.x) + 0.5, top + 0.5, box.width - 2, FLAME_ROW - 2);
      }
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {FlameBox} box
   * @param {number} top
   * @param {Uint8Array | null} matches
   */
  paintBox(context, box, top, matches) {
    const { node, x, width } = box;
    const left = Math.round(x);
    const inner = Math.max(Math.round(x + width) - left - (box.narrow ? 0 : 1), 0.6);
    const matched = matches && boxMatches(box, matches);
    const faded = !matched && (matches || node.depth < this.zoomed.depth);
    /** @param {string} name @param {number} alpha */
    const fill = (name, alpha) => {
      context.globalAlpha = faded ? alpha * 0.45 : alpha;
      context.fillStyle = colour(name);
      context.fillRect(left, top, inner, FLAME_ROW - 1);
    };
    const { name, strength } = matched ? { name: "match", strength: 1 } : flamePaint(node);
    if (pageData.diff && strength < 1) fill("idle", 1);
    fill(name, strength);
    if (inner > 24) {
      context.globalAlpha = faded ? 0.7 : 1;
      context.fillStyle = colour("text");
      context.fillText(fitText(context, flameLabel(node), inner - 7), left + 4, top + FLAME_ROW / 2);
    }
    context.globalAlpha = 1;
  }

  /** @param {MouseEvent} event */
  boxUnder({ offsetX, offsetY }) {
    const rowsDown = Math.floor((offsetY - this.rowTop(0)) / FLAME_ROW);
    const row = this.rows[state.inverted ? rowsDown : -rowsDown];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
  }

  /** @param {MouseEvent | null} event */
  hover(event) {
    const { node, narrow = [] } = (event && this.boxUnder(event)) ?? {};
    const others = narrow.length > 1 ? `, with ${narrow.length - 1} more too narrow to see` : "";
    if (event && node) showTooltip(event, node.name + others, flameFacts(node));
    else hideTooltip();
    if (event && node === this.hovered) return;
    this.hovered = node;
    this.canvas.style.cursor = node ? "pointer" : "";
    this.paint();
  }

  /** @param {FlameNode | null | undefined} node */
  zoomTo(node) {
    if (node) setState({ zoom: nodePath(node), fn: isStackMark(node.fn) ? -1 : node.fn });
  }

  /** The box that an arrow key leads to. @param {string} key @returns {FlameBox | undefined} */
  neighbour(key) {
    const { cursor, rows } = this;
    const row = rows[cursor.depth] ?? [];
    const index = row.findIndex(({ node }) => node === cursor);
    if (key === "ArrowLeft") return row[index - 1];
    if (key === "ArrowRight") return row[index + 1];
    if (key === (state.inverted ? "ArrowDown" : "ArrowUp")) {
      return rows[cursor.depth + 1]?.find(({ node }) => node.parent === cursor);
    }
    return rows[cursor.depth - 1]?.find(({ node }) => node === cursor.parent);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") this.zoomTo(this.cursor);
    else if (event.key === "Backspace") this.zoomTo(this.zoomed.parent);
    else if (event.key.startsWith("Arrow")) this.moveCursor(this.neighbour(event.key));
    else return;
    event.preventDefault();
  }

  /** @param {FlameBox | undefined} box */
  moveCursor(box) {
    if (!box) return;
    const { node } = box;
    this.cursor = node;
    this.hovered = node;
    this.reveal(node.depth);
    this.paint();
    const { left, top } = this.canvas.getBoundingClientRect();
    const place = { clientX: left + box.x, clientY: top + this.rowTop(node.depth) + FLAME_ROW / 2 };
    showTooltip(place, node.name, flameFacts(node));
    this.canvas.ariaLabel = `${node.name}, ${flameFacts(node)[0][1]}`;
  }
}

/** @type {FlameGraph | null} */
let flameGraph = null;

registerView({
  id: "flame",
  title: "Flame graph",
  invertible: true,
  keys: [
    ["← ↑ → ↓", "Move between frames"],
    ["Enter", "Zoom to the frame, as a click does"],
    ["Backspace", "Zoom out one frame"],
  ],
  create(panel) {
    flameGraph = new FlameGraph(panel);
    flameGraph.canvas.ariaLabel = "Flame graph";
    return () => flameGraph?.draw();
  },
});
