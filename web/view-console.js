// The lines that the guest printed. Choosing one selects the time from it to the next.

/** The search is for text here, and ignores case. */
const matchingLines = remembered(
  () => state.search,
  () => {
    const wanted = state.search.trim().toLowerCase();
    const lines = mainProfile.console.map((line, index, all) => {
      const endUs = all[index + 1]?.timeUs ?? mainProfile.toUs;
      return { ...line, endUs, gapUs: Math.max(0, endUs - line.timeUs) };
    });
    return lines.filter(({ text }) => text.toLowerCase().includes(wanted));
  },
);

/** @param {HTMLElement} panel */
function createConsoleView(panel) {
  let byGap = false;
  let extending = false;
  const rows = remembered(
    () => `${byGap} ${state.search}`,
    () => (byGap ? [...matchingLines()].sort((a, b) => b.gapUs - a.gapUs) : matchingLines()),
  );
  const list = new VirtualList({
    name: "console",
    label: "Console",
    columns: [
      { ...numberColumn("time", "Seconds", "8em"), sortable: true },
      { ...numberColumn("gap", "Until the next", "9em"), sortable: true },
      textColumn("text", "Line"),
    ],
    row(index) {
      const { timeUs, gapUs, text } = rows()[index];
      const line = el("span", { class: "list-name console-line", title: text }, text);
      return { cells: [(timeUs / 1e6).toFixed(6), formatDuration(gapUs * 1000), line] };
    },
    onChoose(index) {
      if (!HAS_TIMES) return;
      const { timeUs, endUs } = rows()[index];
      const from = extending ? selectedRange()?.from : undefined;
      if (from === undefined) selectRange(timeUs, endUs);
      else selectRange(Math.min(from, timeUs), Math.max(from, timeUs));
    },
    onOpen: () => goToView(views[0]),
    onSort(key) {
      byGap = key === "gap";
      list.element.scrollTop = 0;
      draw();
    },
  });
  list.element.addEventListener("click", (event) => (extending = event.shiftKey), true);
  list.element.addEventListener("keydown", () => (extending = false), true);
  const hint = "A click selects the time up to the next line; with Shift, from the chosen line to this";
  panel.append(pane(HAS_TIMES ? hint : "", list.element));
  const draw = () => {
    const from = selectedRange()?.from;
    const kept = rows()[list.cursor]?.timeUs === (from ?? mainProfile.fromUs);
    const cursor = kept ? list.cursor : rows().findIndex(({ timeUs }) => timeUs === from);
    list.markSorted(byGap ? "gap" : "time", !byGap);
    list.show(rows().length, cursor, "No line matches the search.");
  };
  return draw;
}

registerView({
  id: "console",
  title: "Console",
  available: () => !pageData.diff && mainProfile.console.length > 0,
  keys: [
    ["↑ ↓", "Select the time from a line to the next"],
    ["Enter", "Show the flame graph of that time"],
  ],
  create: createConsoleView,
});
