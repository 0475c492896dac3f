"""Usage: generate.py QPROF FOLDER. Writes the man pages and completions for that program."""

import shutil
import sys
from pathlib import Path

import completion
import helptext
import manpage


def main(program: str, folder: Path) -> None:
    version = helptext.output(program, "qprof", "--version").strip()
    qprof = helptext.read(program, "qprof")
    qprofiler = helptext.read(program, "qprofiler")
    commands = {name: helptext.read(program, f"qprof {name}") for name in qprof.commands}

    manuals = folder / "man1"
    shutil.rmtree(manuals, ignore_errors=True)
    manuals.mkdir()
    others = [*commands.values(), qprofiler]
    for page in [qprof, *others]:
        text = manpage.render(page, version, others if page is qprof else [qprof])
        (manuals / f"{manpage.title(page)}.1").write_text(text, "utf-8")

    for page in qprof, qprofiler:
        its_commands = {name: commands[name] for name in page.commands}
        (folder / f"{page.name}.bash").write_text(completion.bash(page, its_commands), "utf-8")
        (folder / f"_{page.name}").write_text(completion.zsh(page, its_commands), "utf-8")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]))
