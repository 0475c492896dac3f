// How the profile was recorded, and what a diff found.

/** @param {RecordingData} recording @param {number} index */
function recordingName({ path }, index) {
  if (!pageData.diff) return path;
  return `${pageData.diff.before.includes(index) ? "Before" : "After"}: ${path}`;
}

/** @param {string} headline */
function showResult(headline) {
  const lines = [...headline.matchAll(/^(\S+) +(.*)$/gm)];
  byId("result").append(factList(lines.map(([, topic, text]) => [topic, text.replace("->", "→")])));
  byId("result").hidden = false;
}

function buildHeader() {
  document.title = `${pageData.title} – qprof`;
  byId("title").textContent = pageData.title;
  const [first] = mainProfile.recordings;
  const gist = first.header.filter(({ topic }) => topic).slice(0, 2);
  byId("gist").textContent = gist.map(({ text }) => text.replace(`${first.path}: `, "")).join(" · ");
  byId("made-with").textContent = pageData.filters;
  if (pageData.diff) showResult(pageData.diff.headline);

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
