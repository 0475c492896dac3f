// The samples in the order of their times, and the stack of the chosen one.

/** The indices of the selected samples whose stacks match the search. */
function matchingSamples() {
  const { samples, profile } = currentSelection();
  const matches = searchMatches();
  if (!matches) return samples;
  const wanted = framesUnderMatch(matches);
  const { frame } = profile.samples;
  const kept = new Uint32Array(samples.length);
  let count = 0;
  for (let i = 0; i < samples.length; i++) {
    if (wanted[frame[samples[i]]]) kept[count++] = samples[i];
  }
  return kept.subarray(0, count);
}

/** Innermost first. @param {number} sample */
function stackOf(sample) {
  const { samples, frames } = currentProfile();
  const stack = [];
  for (let frame = samples.frame[sample]; frame; frame = frames.caller[frame]) stack.push(frame);
  return stack;
}

/** @param {Thread} thread */
function threadCell(thread) {
  const name = `${threadName(thread, "numbered")} ${thread.id}`.trimEnd();
  return el("span", { class: "list-name", title: name }, name);
}

/** @param {number} sample @returns {ListRow} */
function sampleRow(sample) {
  const { samples, frames } = currentProfile();
  const [innermost, ...callers] = stackOf(sample).map((frame) => frames.fn[frame]);
  const trail = callers.slice(0, 8).map((fn) => ` ← ${functions[fn].label}`);
  const kind = KIND_NAMES[samples.kind[sample]];
  return {
    cells: [
      UNIT === "samples"
        ? (samples.time[sample] / 1e6).toFixed(6)
        : formatAmount(samples.weight[sample]),
      String(samples.cpu[sample]),
      ...(HAS_TASKS ? [threadCell(threads[samples.thread[sample] - 1])] : []),
      el("span", { class: "list-kind", "data-kind": kind }, kind),
      styled("span", "", nameCell(innermost), styled("span", "list-quiet list-name", ...trail)),
    ],
    attributes: {
      "data-name": functions[innermost].name,
      "data-time": samples.time[sample],
      "data-cpu": samples.cpu[sample],
    },
  };
}

/** @param {number} frame @returns {ListRow} */
function stackRow(frame) {
  const { frames, files } = currentProfile();
  const name = nameCell(frames.fn[frame], Boolean(frames.inlined[frame]));
  return {
    cells: [name, placeCell(files[frames.file[frame] - 1], frames.line[frame])],
    attributes: { "data-name": functions[frames.fn[frame]].name },
  };
}

/** @param {HTMLElement} panel */
function createSamplesView(panel) {
  const rows = remembered(rowsKey, matchingSamples);
  /** @type {number[]} */
  let stack = [];
  const list = new VirtualList({
    name: "samples",
    label: "Samples",
    columns: [
      numberColumn("time", UNIT === "samples" ? "Seconds" : UNIT_TITLES[UNIT], "8em"),
      numberColumn("cpu", "vCPU", "4.5em"),
      ...(HAS_TASKS ? [optional(2, textColumn("thread", "Thread", "12em"))] : []),
      optional(1, textColumn("kind", "Mode", "6.5em")),
      textColumn("name", "Function and callers"),
    ],
    row: (index) => sampleRow(rows()[index]),
    onChoose: (index) => setState({ sample: rows()[index] }),
    onOpen: () => stackList.element.focus(),
  });
  const stackList = new VirtualList({
    name: "stack",
    label: "Stack",
    columns: [textColumn("name", "Function", "3fr"), textColumn("place", "Source", "2fr")],
    row: (index) => stackRow(stack[index]),
    onOpen(index) {
      const fn = currentProfile().frames.fn[stack[index]];
      setState({ view: "functions", fn, search: searchShowing(fn) });
    },
  });
  const caption = el("span");
  const aside = styled("div", "panes-aside", pane(caption, stackList.element));
  panel.append(styled("div", "panes", list.element, aside));
  return () => {
    const count = rows().length;
    const cursor = state.sample < 0 ? 0 : Math.max(0, rows().indexOf(state.sample));
    stack = count ? stackOf(rows()[cursor]) : [];
    caption.textContent = count
      ? `Stack ${formatCount(cursor + 1)} of ${formatCount(count)}, innermost first`
      : "Stack";
    list.show(count, cursor, whyNoRows("stack"), rowsKey());
    stackList.show(stack.length, -1, "");
  };
}

registerView({
  id: "samples",
  title: "Samples",
  keys: [
    ["↑ ↓", "Choose a sample"],
    ["Enter", "Go to its stack, and from there to a function"],
  ],
  create: createSamplesView,
});
