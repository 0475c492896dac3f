// A diff's verdicts, which stand beside its flame graph.

/** @param {number} fraction @param {number} digits */
function signedPercent(fraction, digits) {
  return `${fraction < 0 ? "−" : "+"}${Math.abs(100 * fraction).toFixed(digits)}`;
}

/** @param {DiffMeasure} measure */
function verdictCell({ verdict, recordings_needed: needed }) {
  if (!needed) return styled("span", `verdict-${verdict}`, verdict);
  return noteCell(`needs ${needed}`, `May have changed; ${needed} recordings a side should tell`);
}

/** @param {DiffResult["functions"][number]} each @returns {ListRow} */
function verdictRow(each) {
  const { name, before, after, change, verdict, total } = each;
  const fn = functionsByName.get(name);
  const label = styled("span", "verdict-name", fn === undefined ? name : nameCell(fn));
  if (!total.before) label.append(noteCell("new", "No samples before"));
  if (!total.after) label.append(noteCell("gone", "No samples after"));
  const measure = state.judged === "total" ? total : each;
  const style = `verdict-${measure.verdict}`;
  const digits = Math.max(measure.before, measure.after) < 0.01 ? 2 : 1;
  const ends = [measure.change_low, measure.change_high];
  const range = ends.map((end) => signedPercent(end, digits)).join(" to ");
  return {
    cells: [
      label,
      verdictCell(measure),
      styled("span", style, `${signedPercent(measure.change, digits)}%`),
      styled("span", "list-quiet", range),
      formatPercent(measure.before, 1),
      formatPercent(measure.after, 1),
      formatSeconds(measure),
    ],
    attributes: {
      "data-name": name,
      "data-verdict": verdict,
      "data-before": before,
      "data-after": after,
      "data-change": change,
    },
  };
}

/** Those that match the search, changed ones first. @param {DiffResult} result */
function verdictRows(result) {
  const matches = searchMatches();
  const rows = result.functions.filter(
    ({ name }) => !matches || matches[functionsByName.get(name) ?? -1],
  );
  if (state.judged !== "total") return rows;
  /** @param {DiffMeasure} measure */
  const certainty = ({ verdict, recordings_needed: needed }) =>
    verdict === "same" ? Number(Boolean(needed)) : 2;
  return rows.sort(
    ({ total: a }, { total: b }) =>
      certainty(b) - certainty(a) || Math.abs(b.change) - Math.abs(a.change),
  );
}

/** @param {DiffResult} result */
function verdictSummary(result) {
  const measures = result.functions.map((each) => (state.judged === "total" ? each.total : each));
  const counts = ["faster", "slower"].map(
    (verdict) => `${measures.filter((each) => each.verdict === verdict).length} ${verdict}`,
  );
  const unsettled = measures.filter((each) => each.recordings_needed).length;
  if (unsettled) counts.push(`${unsettled} unsettled`);
  return `Verdicts: ${counts.join(", ")}`;
}

/** @param {DiffResult} result */
function verdictNotes({ event, before, after, functions: rows }) {
  const notes = [`Change is in percent of all the ${event} before.`];
  if (rows.some((row) => row.recordings_needed || row.total.recordings_needed)) {
    notes.push("“needs N”: it may have changed, and N recordings a side should tell.");
  }
  if (Math.max(before.stolen, after.stolen) >= 0.0005) {
    const [first, second] = [before, after].map((side) => formatPercent(side.stolen, 1));
    notes.push(`The host stole ${first} of the time before and ${second} after; that is left out.`);
  }
  return notes.map((note) => el("p", {}, note));
}

/**
 * Returns what draws them.
 * @param {HTMLElement} container
 * @param {DiffResult} result
 */
function createVerdicts(container, result) {
  const rows = remembered(() => `${state.judged} ${state.search}`, () => verdictRows(result));
  const timed = result.functions.some(formatSeconds);
  const list = new VirtualList({
    name: "verdicts",
    label: "Verdicts",
    columns: [
      textColumn("name", "Function", "minmax(10em, 1fr)"),
      textColumn("verdict", "Verdict", "5.4em"),
      numberColumn("change", "Change", "6.6em"),
      optional(2, numberColumn("interval", "Interval", "9.6em")),
      optional(1, numberColumn("before", "Before", "5.2em")),
      optional(1, numberColumn("after", "After", "5.2em")),
      ...(timed ? [optional(3, numberColumn("seconds", "Seconds", "8.6em"))] : []),
    ],
    row: (index) => verdictRow(rows()[index]),
    onChoose: (index) => setState({ fn: functionsByName.get(rows()[index].name) ?? -1 }),
    onOpen(index) {
      const search = `^${rows()[index].name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
      searchFor(state.search === search ? "" : search);
    },
  });
  const title = el("b", { class: "pane-title" });
  const modes = Object.entries({ "": "Self", total: "With callees" }).map(([judged, label]) =>
    button(label, () => setState({ judged }), { "data-judged": judged }),
  );
  const scope = el("p", {}, "The verdicts cover the whole recordings, not the selection.");
  const notes = styled("div", "pane-notes", ...verdictNotes(result), scope);
  container.append(pane(styled("div", "pane-tools", title, ...modes), list.element, notes));
  return () => {
    title.textContent = verdictSummary(result);
    scope.hidden = !isFiltered();
    for (const mode of modes) mode.ariaPressed = String(mode.dataset.judged === state.judged);
    const cursor = rows().findIndex(({ name }) => name === functions[state.fn]?.name);
    list.show(rows().length, cursor, "No function matches the search.", state.judged + state.search);
  };
}

/** @param {View} view @param {DiffResult} result */
function addVerdictsBeside(view, result) {
  const createGraph = view.create;
  view.create = (panel) => {
    const graph = styled("div", "pane");
    const panes = styled("div", "panes panes-verdicts", graph);
    panel.append(panes);
    const draws = [createVerdicts(panes, result), createGraph(graph)];
    return () => draws.forEach((draw) => draw());
  };
}

for (const view of views) {
  if (view.id === "flame" && pageData.diff) addVerdictsBeside(view, pageData.diff.result);
}
