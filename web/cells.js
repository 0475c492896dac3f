// What the tables share: columns, cells and the frames around them.

/** @param {string} key @param {string} title @param {string} width @returns {ListColumn} */
function numberColumn(key, title, width) {
  return { key, title, width, numeric: true };
}

/** @param {string} key @param {string} title @param {string} width @returns {ListColumn} */
function textColumn(key, title, width = "minmax(12em, 1fr)") {
  return { key, title, width };
}

/** @param {number} worth @param {ListColumn} column @returns {ListColumn} */
function optional(worth, column) {
  return { ...column, worth };
}

/** The columns that weightCells() fills. @param {string} key @param {string} title */
function weightColumns(key, title) {
  const wide = UNIT === "instructions" || UNIT === "calls";
  return [
    numberColumn(`${key}-share`, title, "5.6em"),
    optional(2, numberColumn(key, UNIT_TITLES[UNIT], wide ? "9em" : "6em")),
  ];
}

const SHOWS_CALLS = HAS_CALLS && UNIT !== "calls";

/** The columns that callCells() fills, if any. */
function callColumns() {
  return SHOWS_CALLS
    ? [numberColumn("calls", "Calls", "7.5em"), numberColumn("each", "Per call", "6em")]
    : [];
}

/** @param {number} calls @param {number} total */
function callCells(calls, total) {
  if (!SHOWS_CALLS) return [];
  return calls ? [formatCount(calls), formatAmount(total / calls)] : ["", ""];
}

/** A percentage on its bar; blank for none. @param {number} part @param {number} whole */
function shareCell(part, whole) {
  if (!part) return "";
  const cell = styled("span", "list-share", formatPercent(part, whole));
  cell.style.setProperty("--share", `${(100 * part) / whole}%`);
  return cell;
}

/** @param {number} part @param {number} whole */
function weightCells(part, whole) {
  return [shareCell(part, whole), part ? styled("span", "list-quiet", formatAmount(part)) : ""];
}

/** @param {string} text @param {string} explanation */
function noteCell(text, explanation) {
  return el("span", { class: "list-note", title: explanation }, text);
}

/** Apart, so that a narrow cell can shorten the scopes first. @param {string} label */
function scopesAndName(label) {
  let [depth, split] = [0, 0];
  for (const { 0: token, index } of label.matchAll(/::|[<({]|[>)}]/g)) {
    if (token !== "::") depth += "<({".includes(token) ? 1 : -1;
    else if (depth === 0) split = index;
  }
  if (!split) return [label];
  return [styled("span", "list-scopes", label.slice(0, split)), el("span", {}, label.slice(split))];
}

/** @param {number} fn an index in `functions` @param {boolean} inlined */
function nameCell(fn, inlined = false) {
  const { name, label, drift } = functions[fn];
  const tag = searchMatches()?.[fn] ? "mark" : "span";
  const text = el(tag, { class: "list-name", title: name }, ...scopesAndName(label));
  const cell = styled("span", "", text);
  if (inlined) cell.append(noteCell("inlined", "Compiled into its caller"));
  if (drift) cell.append(noteCell("drift", "Samples drift here, so its share is too high"));
  return cell;
}

/** @param {string | null | undefined} path @param {number} line 0 if unknown */
function placeCell(path, line = 0) {
  if (!path) return "";
  const suffix = line ? `:${line}` : "";
  const name = path.slice(path.lastIndexOf("/") + 1);
  return el("span", { class: "list-quiet", title: path + suffix }, name + suffix);
}

/** @param {string | Node} caption @param {...Node} contents */
function pane(caption, ...contents) {
  return styled("section", "pane", styled("div", "pane-caption", caption), ...contents);
}

/** @param {string} what */
function whyNoRows(what) {
  return currentSelection().total && state.search
    ? `No ${what} matches the search.`
    : "No samples are selected.";
}

/** 1 for each frame with a match in it or in its callers. @param {Uint8Array} matches */
function framesUnderMatch(matches) {
  const { fn, caller } = currentProfile().frames;
  const found = new Uint8Array(fn.length);
  for (let frame = 1; frame < fn.length; frame++) {
    found[frame] = found[caller[frame]] | matches[fn[frame]];
  }
  return found;
}

/** 1 for each frame from which the tree, as it is turned, goes on to a match; null without a search. */
const framesOnMatch = remembered(
  () => `${rowsKey()} ${state.inverted}`,
  () => {
    const matches = searchMatches();
    if (!matches) return null;
    const wanted = framesUnderMatch(matches);
    const { frameTotal, profile } = currentSelection();
    for (let frame = wanted.length - 1; frame > 0 && !state.inverted; frame--) {
      if (wanted[frame] && frameTotal[frame]) wanted[profile.frames.caller[frame]] = 1;
    }
    return wanted;
  },
);

/** For remembered(): changes whenever the tables' rows may. */
function rowsKey() {
  return JSON.stringify([filterKey(), state.baseline, state.search]);
}

/**
 * state.sort is a column's key, after a minus if its usual order is reversed.
 * @param {string} key
 * @param {string} current
 */
function nextSort(key, current) {
  return key === current ? `-${key}` : key;
}
