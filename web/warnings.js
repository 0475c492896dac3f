// How far to trust what is selected. The first warning is always in sight, and a click shows all.

const FEW_SAMPLES = 100;
const MANY_CUT = 0.1;

/** @param {RecordingData} recording */
function cautionsOf({ header, warnings, hints }) {
  let lastTopic = "";
  const cautions = header.flatMap(({ topic, text, caution }) => {
    lastTopic = topic || lastTopic;
    if (!caution || !isFiltered()) return caution ? [`${lastTopic}: ${text}`] : [];
    // The selection's own share of cut stacks takes the place of the recording's.
    if (topic === "Stacks" || (lastTopic === "Stacks" && cutShare() <= MANY_CUT)) return [];
    return [`${lastTopic}, in the whole recording: ${text}`];
  });
  return [...warnings, ...cautions, ...hints];
}

function cutShare() {
  const { frameTotal, total, profile } = currentSelection();
  const { fn } = profile.frames;
  const cut = frameTotal.filter((_, frame) => frame > 0 && fn[frame] === cutFunction);
  return cut.reduce((a, b) => a + b, 0) / total;
}

function selectionWarnings() {
  const { total } = currentSelection();
  if (!isFiltered() || !total) return [];
  const warnings = [];
  if (UNIT === "samples" && total < FEW_SAMPLES) {
    warnings.push(`The selection has only ${describeWeight(total)}, so chance sways its shares.`);
  }
  if (cutShare() > MANY_CUT) {
    warnings.push(`Stacks: ${formatPercent(cutShare(), 1)} of those selected are cut.`);
  }
  return warnings;
}

function allWarnings() {
  const own = pageData.recordings.flatMap((recording, index) => {
    const prefix = pageData.diff ? `${recordingName(recording, index)}: ` : "";
    return cautionsOf(recording).map((text) => prefix + text);
  });
  return [...new Set([...selectionWarnings(), ...(pageData.diff?.result.warnings ?? []), ...own])];
}

const drawWarnings = remembered(
  () => `${filterKey()} ${state.baseline}`,
  () => {
    const warnings = allWarnings();
    const count = el("b", {}, `${warnings.length} warning${warnings.length > 1 ? "s" : ""}`);
    const element = byId("warnings");
    element.hidden = !warnings.length;
    element.replaceChildren(
      el("summary", {}, count, el("span", {}, `: ${warnings[0] ?? ""}`)),
      el("ul", {}, ...warnings.map((text) => el("li", {}, text))),
    );
  },
);

byId("warnings").addEventListener("toggle", () => drawPage());
