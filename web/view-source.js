// The hot functions' source and instructions, with their share of the selection.

const NO_PLACE = { file: null, line: 0, address: null };

/** Weights by row or by line, in which a stack counts once. */
class SourceTally {
  /** @param {number} count */
  constructor(count) {
    this.weights = { self: new Float64Array(count), calls: new Float64Array(count) };
    this.lastStack = { self: new Uint32Array(count), calls: new Uint32Array(count) };
  }

  /**
   * @param {number} index
   * @param {"self" | "calls"} column
   * @param {number} stack
   * @param {number} weight
   */
  add(index, column, stack, weight) {
    if (this.lastStack[column][index] === stack) return;
    this.lastStack[column][index] = stack;
    this.weights[column][index] += weight;
  }
}

/** Counts the selection as AnnotationData describes. @param {AnnotationData} annotation */
function countAnnotation({ rows, lines, places }) {
  const { frameSelf, profile } = currentSelection();
  const { caller, inlined, location } = profile.frames;
  const rowOf = new Int32Array(places.reduce((most, [place]) => Math.max(most, place), 0) + 1);
  rowOf.fill(-1);
  for (const [place, row] of places) rowOf[place] = row;
  const byRow = new SourceTally(rows.length);
  const byLine = new SourceTally(lines.length);
  for (let stack = 1; stack < frameSelf.length; stack++) {
    if (!frameSelf[stack]) continue;
    for (let frame = stack, inner = 0; frame; inner = frame, frame = caller[frame]) {
      const place = location[frame];
      if (place >= rowOf.length || rowOf[place] < 0) continue;
      if (inlined[inner] && location[inner] === place) continue;
      const column = inner ? "calls" : "self";
      for (let row = rowOf[place]; row >= 0; row = rows[row].parent ?? -1) {
        byRow.add(row, column, stack, frameSelf[stack]);
        const line = rows[row].lineIndex;
        if (line !== null) byLine.add(line, column, stack, frameSelf[stack]);
      }
    }
  }
  return { byRow: byRow.weights, byLine: byLine.weights };
}

/** @typedef {Omit<AnnotationRowData, "parent" | "lineIndex">} ListingRow */

/** @param {AnnotationRowData[]} rows @param {number | null} index @returns {boolean} */
function hasLine(rows, index) {
  return index !== null && (rows[index].lineIndex !== null || hasLine(rows, rows[index].parent));
}

/** @param {AnnotationData} annotation @returns {ListingRow[]} */
function listingOf(annotation) {
  const { byRow, byLine } = countAnnotation(annotation);
  /** @type {ListingRow} */
  const blank = { ...NO_PLACE, kind: "source", depth: 0, text: null, self: 0, calls: 0 };
  if (state.code !== "source") {
    let underLine = false;
    return annotation.rows
      .flatMap((row, i) => {
        const own = { ...row, self: byRow.self[i], calls: byRow.calls[i] };
        const strays = underLine && row.kind === "instruction" && !hasLine(annotation.rows, i);
        underLine = hasLine(annotation.rows, i) || (underLine && row.kind === "gap");
        return strays ? [{ ...blank, text: "(no line)" }, own] : [own];
      })
      .filter(({ kind }) => state.code !== "instructions" || !["source", "inlined"].includes(kind));
  }
  /** @type {ListingRow[]} */
  const listing = annotation.lines.flatMap(({ file, line, text }, i, lines) => {
    const row = { ...blank, file, line, text, self: byLine.self[i], calls: byLine.calls[i] };
    if (lines[i - 1]?.file !== file) return [{ ...blank, kind: "heading", file }, row];
    return lines[i - 1].line + 1 < line ? [{ ...blank, kind: "gap" }, row] : [row];
  });
  // Optimisers leave instructions that belong to no line, and those may well be the hottest.
  const unplaced = { ...blank, text: "(instructions without a line)" };
  annotation.rows.forEach(({ kind, parent }, i) => {
    if (kind !== "instruction" || hasLine(annotation.rows, parent)) return;
    unplaced.self += byRow.self[i];
    unplaced.calls += byRow.calls[i];
  });
  if (unplaced.self + unplaced.calls) listing.push({ ...blank, kind: "gap" }, unplaced);
  return listing;
}

/** @param {ListingRow} row @param {number} whole @returns {ListRow} */
function listingRow({ kind, depth, text, file, line, address, self, calls }, whole) {
  const path = file === null ? null : pageData.recordings[0].files[file];
  const shown = kind === "gap" ? "⋯" : (text ?? (kind === "heading" && path ? path : ""));
  const code = styled("span", "listing-code", shown);
  code.style.marginLeft = `${2 * depth + (kind === "instruction" && !state.code ? 4 : 0)}ch`;
  if (kind === "inlined") code.append(noteCell("inlined", "Compiled into the line above"));
  const place = address ? styled("span", "list-quiet", address) : line ? placeCell(path, line) : "";
  return {
    cells: [...weightCells(self, whole), shareCell(calls, whole), place, code],
    style: `listing-${kind}`,
    attributes: { "data-kind": kind, "data-line": line, "data-self": self, "data-calls": calls },
  };
}

/** By index in `functions`. */
const annotations = new Map(pageData.recordings[0].annotations.map((each) => [each.func, each]));

/** @param {number} fn */
function showSource(fn) {
  if (!annotations.size) return;
  setState({ view: "source", fn });
  focusPanel();
}

class SourceView {
  /** @param {HTMLElement} panel */
  constructor(panel) {
    /** @type {number[]} */
    this.hot = [];
    /** @type {ListingRow[]} */
    this.rows = [];
    this.fn = -1;
    this.shownKey = "";
    this.chooser = new VirtualList({
      name: "hot",
      label: "Hot functions",
      columns: [numberColumn("self-share", "Self", "5.6em"), textColumn("name", "Function", "1fr")],
      row: (index) => {
        const { cells, attributes } = functionRow(this.hot[index]);
        return { cells: [cells[0], nameCell(this.hot[index])], attributes };
      },
      onChoose: (index) => setState({ fn: this.hot[index] }),
      onOpen: () => this.listing.element.focus(),
    });
    this.listing = new VirtualList({
      name: "listing",
      label: "Source and instructions",
      columns: [
        ...weightColumns("self", "Self"),
        numberColumn("calls-share", "In calls", "5.6em"),
        numberColumn("place", "Place", "13em"),
        textColumn("code", "Code", "minmax(var(--code-width), 1fr)"),
      ],
      row: (index) => listingRow(this.rows[index], currentSelection().byFunction.total[this.fn]),
      onKey: (key, index) => this.press(key, index),
    });
    this.title = styled("span", "pane-title");
    this.notes = styled("div", "pane-notes");
    this.modes = Object.entries({ "": "Both", source: "Source", instructions: "Instructions" }).map(
      ([code, label]) => button(label, () => setState({ code }), { "data-code": code }),
    );
    const caption = styled("div", "pane-tools", this.title, ...this.modes);
    const main = pane(caption, this.listing.element, this.notes);
    panel.append(styled("div", "panes panes-chooser", this.chooser.element, main));
  }

  draw() {
    const { self, total } = currentSelection().byFunction;
    this.hot = [...annotations.keys()]
      .filter((fn) => total[fn] && (searchMatches()?.[fn] ?? 1))
      .sort((a, b) => self[b] - self[a] || total[b] - total[a]);
    const stays = total[state.fn] && (searchMatches()?.[state.fn] ?? 1);
    this.fn = stays ? state.fn : (this.hot[0] ?? -1);
    this.chooser.show(this.hot.length, this.hot.indexOf(this.fn), whyNoRows("hot function"), rowsKey());
    for (const mode of this.modes) mode.ariaPressed = String(mode.dataset.code === state.code);
    const key = `${rowsKey()} ${this.fn} ${state.code}`;
    if (key !== this.shownKey) this.drawListing();
    this.shownKey = key;
  }

  drawListing() {
    const annotation = annotations.get(this.fn);
    this.rows = annotation ? listingOf(annotation) : [];
    this.title.replaceChildren();
    if (this.fn >= 0) {
      const total = formatCount(currentSelection().byFunction.total[this.fn]);
      const scope = `shares are of its ${total} ${UNIT}, calls included`;
      this.title.append(nameCell(this.fn), styled("span", "list-quiet", ` · ${scope}`));
    }
    const notes = [...(annotation?.warnings ?? []), annotation?.note ?? ""].filter(Boolean);
    this.notes.replaceChildren(...notes.map((note) => el("p", {}, note)));
    const width = this.rows.reduce((most, r) => Math.max(most, r.text?.length ?? 0), 0);
    this.listing.element.style.setProperty("--code-width", `${width + 20}ch`);
    const weights = this.rows.map((row) => (this.isStop(row) ? row.self + row.calls : 0));
    const hottest = weights.reduce((best, weight, i) => (weight > weights[best] ? i : best), 0);
    const missing = annotation
      ? "No source lines are known for this function."
      : "The page holds only the hottest functions. For any other, run: qprof annotate FUNCTION";
    this.listing.cursorPending = true;
    this.listing.show(this.rows.length, hottest, this.fn < 0 ? "" : missing);
  }

  /** Whether it has weight of its own, not just the sum of the rows under it. @param {ListingRow} row */
  isStop({ kind, self, calls }) {
    return self + calls > 0 && kind === (state.code === "source" ? "source" : "instruction");
  }

  /** @param {string} key @param {number} index */
  press(key, index) {
    if (key !== "ArrowRight" && key !== "ArrowLeft") return false;
    const next =
      key === "ArrowRight"
        ? this.rows.findIndex((row, i) => i > index && this.isStop(row))
        : this.rows.findLastIndex((row, i) => i < index && this.isStop(row));
    if (next >= 0) this.listing.choose(next);
    return true;
  }
}

registerView({
  id: "source",
  title: "Source",
  available: () => annotations.size > 0,
  keys: [
    ["Enter", "Go from a function to its code"],
    ["← →", "The previous or next row with samples"],
  ],
  create(panel) {
    const view = new SourceView(panel);
    return () => view.draw();
  },
});
