// The table of functions, with the callers and callees of the chosen one.

/**
 * The weight of the calls into or out of a function, by the function at their other end.
 * A stack counts once for each, however often recursion repeats the call.
 * @param {number} chosen
 * @param {"callers" | "callees"} side
 * @returns {[number, number][]} heaviest first
 */
function neighboursOf(chosen, side) {
  const { frameTotal, profile } = currentSelection();
  const { fn, caller, recursive } = profile.frames;
  /** @param {number} frame */
  const repeatsCall = (frame) => {
    for (let at = caller[frame]; caller[at]; at = caller[at]) {
      if (fn[at] === fn[frame] && fn[caller[at]] === fn[caller[frame]]) return true;
    }
    return false;
  };
  /** @type {Map<number, number>} */
  const weights = new Map();
  const callers = side === "callers";
  for (let frame = 1; frame < fn.length; frame++) {
    if (!frameTotal[frame] || !caller[frame]) continue;
    if (fn[callers ? frame : caller[frame]] !== chosen) continue;
    if (recursive[frame] && repeatsCall(frame)) continue;
    const other = fn[callers ? caller[frame] : frame];
    weights.set(other, (weights.get(other) ?? 0) + frameTotal[frame]);
  }
  return [...weights].sort((a, b) => b[1] - a[1] || compareNames(functions[a[0]], functions[b[0]]));
}

/** @param {"callers" | "callees"} side @param {string} title @param {string} none */
function neighboursPane(side, title, none) {
  /** @type {[number, number][]} */
  let rows = [];
  const list = new VirtualList({
    name: side,
    label: title,
    columns: [...weightColumns("total", "Total"), textColumn("name", "Function")],
    row(index) {
      const [fn, weight] = rows[index];
      return {
        cells: [...weightCells(weight, currentSelection().total), nameCell(fn)],
        attributes: { "data-name": functions[fn].name, "data-total": weight },
      };
    },
    onOpen: (index) => setState({ fn: rows[index][0], search: searchShowing(rows[index][0]) }),
  });
  const caption = el("span");
  return {
    element: pane(caption, list.element),
    /** @param {number | undefined} chosen */
    draw(chosen) {
      rows = chosen === undefined ? [] : neighboursOf(chosen, side);
      caption.replaceChildren(title);
      if (chosen !== undefined) caption.append(" of ", nameCell(chosen));
      list.show(rows.length, -1, chosen === undefined ? "" : none);
    },
  };
}

/** The search, unless it would hide this function. @param {number} fn */
function searchShowing(fn) {
  return searchMatches()?.[fn] ? state.search : "";
}

/** @param {number} fn */
function textsOf(fn) {
  const { name, label, file, image, recording } = functions[fn];
  return {
    name,
    label,
    file: file === null ? "" : recording.files[file],
    image: image === null ? "" : recording.images[image],
  };
}

function functionSort() {
  return /^-?(self|total|calls|each|name|file|image)$/.test(state.sort) ? state.sort : "self";
}

/** The indices of the functions that have weight and match the search, in the chosen order. */
function sortedFunctions() {
  const { self, total, calls } = currentSelection().byFunction;
  /** @param {number} fn */
  const each = (fn) => (calls[fn] ? total[fn] / calls[fn] : 0);
  const matches = searchMatches();
  /** @param {"label" | "file" | "image"} field @returns {(a: number, b: number) => number} */
  const byText = (field) => (a, b) => {
    const [first, second] = [textsOf(a)[field], textsOf(b)[field]];
    return first < second ? -1 : Number(first > second);
  };
  /** @type {Record<string, (a: number, b: number) => number>} */
  const orders = {
    self: (a, b) => self[b] - self[a] || total[b] - total[a],
    total: (a, b) => total[b] - total[a] || self[b] - self[a],
    calls: (a, b) => calls[b] - calls[a],
    each: (a, b) => each(b) - each(a),
    name: byText("label"),
    file: byText("file"),
    image: byText("image"),
  };
  const order = orders[functionSort().replace("-", "")];
  const rows = [...functions.keys()].filter((fn) => total[fn] && (matches?.[fn] ?? 1));
  rows.sort((a, b) => order(a, b) || orders.self(a, b) || orders.name(a, b));
  return functionSort().startsWith("-") ? rows.reverse() : rows;
}

/** @param {number} fn @returns {ListRow} */
function functionRow(fn) {
  const { byFunction, total: whole } = currentSelection();
  const [self, total] = [byFunction.self[fn], byFunction.total[fn]];
  const { name, file, image } = textsOf(fn);
  const names = [nameCell(fn), placeCell(file), placeCell(image)];
  const calls = callCells(byFunction.calls[fn], total);
  return {
    cells: [...weightCells(self, whole), ...weightCells(total, whole), ...calls, ...names],
    attributes: { "data-name": name, "data-self": self, "data-total": total },
  };
}

/** @param {HTMLElement} panel */
function createFunctionsView(panel) {
  const rows = remembered(() => rowsKey() + functionSort(), sortedFunctions);
  const columns = [
    ...weightColumns("self", "Self"),
    ...weightColumns("total", "Total"),
    ...callColumns(),
    textColumn("name", "Function", "minmax(12em, 3fr)"),
    optional(1.5, textColumn("file", "File", "11em")),
    optional(1, textColumn("image", "Image", "9em")),
  ];
  /** @param {string} key */
  const sortKey = (key) => key.replace("-share", "");
  const list = new VirtualList({
    name: "functions",
    label: "Functions",
    columns: columns.map((column) => ({ ...column, sortable: true })),
    row: (index) => functionRow(rows()[index]),
    onChoose: (index) => setState({ fn: rows()[index] }),
    onOpen: (index) => showSource(rows()[index]),
    onSort: (key) => setState({ sort: nextSort(sortKey(key), functionSort()), fn: -1 }),
  });
  const sides = [
    neighboursPane("callers", "Callers", "Its stacks begin here."),
    neighboursPane("callees", "Callees", "No sample has a call from it."),
  ];
  const aside = styled("div", "panes-aside", ...sides.map((side) => side.element));
  panel.append(styled("div", "panes", list.element, aside));
  return () => {
    const key = functionSort().replace("-", "");
    const share = key === "self" || key === "total";
    const numeric = share || key === "calls" || key === "each";
    list.markSorted(share ? `${key}-share` : key, numeric === functionSort().startsWith("-"));
    const cursor = Math.max(0, rows().indexOf(state.fn));
    list.show(rows().length, cursor, whyNoRows("function"), rowsKey() + functionSort());
    sides.forEach((side) => side.draw(rows()[cursor]));
  };
}

registerView({
  id: "functions",
  title: "Functions",
  keys: [
    ["↑ ↓", "Choose a function"],
    ["Enter", "Show its source, or go to the caller or callee"],
  ],
  create: createFunctionsView,
});
