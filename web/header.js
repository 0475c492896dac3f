// How the profile was recorded, and how far to trust it. No warning is behind a click.

/** @param {RecordingData} recording @param {number} index */
function recordingName({ path }, index) {
  if (!pageData.diff) return path;
  return `${pageData.diff.before.includes(index) ? "Before" : "After"}: ${path}`;
}

/** @param {RecordingData} recording */
function cautionsOf({ header, warnings, hints }) {
  let lastTopic = "";
  const cautions = header.flatMap(({ topic, text, caution }) => {
    lastTopic = topic || lastTopic;
    return caution ? [`${lastTopic}: ${text}`] : [];
  });
  return [...warnings, ...cautions, ...hints];
}

function allWarnings() {
  const own = pageData.recordings.flatMap((recording, index) => {
    const prefix = pageData.diff ? `${recordingName(recording, index)}: ` : "";
    return cautionsOf(recording).map((text) => prefix + text);
  });
  return [...new Set([...(pageData.diff?.result.warnings ?? []), ...own])];
}

function buildHeader() {
  document.title = `${pageData.title} – qprof`;
  byId("title").textContent = pageData.title;
  const [first] = mainProfile.recordings;
  const gist = first.header.filter(({ topic }) => topic).slice(0, 2);
  byId("gist").textContent = gist.map(({ text }) => text.replace(`${first.path}: `, "")).join(" · ");
  byId("warnings").append(...allWarnings().map((text) => el("li", {}, text)));

  const about = byId("about");
  pageData.recordings.forEach((recording, index) => {
    const facts = factList(
      recording.header.map(({ topic, text, caution }) => [
        topic,
        el("span", { class: caution && "caution" }, text),
      ]),
    );
    about.append(el("h2", {}, recordingName(recording, index)), facts);
  });
  about.append(el("p", { class: "muted" }, `Written by qprof ${pageData.version}`));
  byId("about-toggle").ariaExpanded = "false";
  byId("about-toggle").addEventListener("click", toggleAbout);
}

function toggleAbout() {
  const about = byId("about");
  about.hidden = !about.hidden;
  byId("about-toggle").ariaExpanded = String(!about.hidden);
  drawPage();
}
