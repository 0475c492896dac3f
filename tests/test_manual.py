"""The manual's links lead somewhere, and the files that it names exist."""

import re
from pathlib import Path

from harness.files import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve_and_reach_every_page():
    broken, reached = [], {PAGES[0]}
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
            if path:
                reached.add(target)
    assert broken == []
    assert set(PAGES) - reached == set()


def test_source_paths_exist():
    folders = "bench|demo|docs|harness|packaging|plugin|scripts|src|tests|web"
    missing = [f"{page.relative_to(ROOT)}: {path}"
               for page in PAGES
               for path in re.findall(rf"`((?:{folders})/[\w./*-]+)", prose(page))
               if not any(ROOT.glob(path))]
    assert missing == []
