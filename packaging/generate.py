"""Usage: generate.py QPROF FOLDER. Writes the man pages and completions for that program."""

import shutil
import sys
from pathlib import Path

import completion
import description
import manpage


def main(program: str, folder: Path) -> None:
    version, qprof, qprofiler = description.read(program)

    manuals = folder / "man1"
    shutil.rmtree(manuals, ignore_errors=True)
    manuals.mkdir()
    others = [*qprof.commands.values(), qprofiler]
    for page in [qprof, *others]:
        text = manpage.render(page, f"qprof {version}", others if page is qprof else [qprof])
        (manuals / f"{manpage.title(page)}.1").write_text(text, "utf-8")

    for page in qprof, qprofiler:
        (folder / f"{page.name}.bash").write_text(completion.bash(page), "utf-8")
        (folder / f"_{page.name}").write_text(completion.zsh(page), "utf-8")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]))
