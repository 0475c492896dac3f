#!/usr/bin/env python3
"""Joins the sources in web/ into the two halves of the page, between which its data goes, as C.

embed_page.py OUTPUT DEPFILE TEMPLATE [SCRIPT...]
"""

import re
import sys
from pathlib import Path

BYTES_PER_LINE = 32


def split_at(template: str, marker: str) -> tuple[str, str]:
    if template.count(marker) != 1:
        sys.exit(f"embed_page.py: the template must hold {marker} exactly once")
    before, _, after = template.partition(marker)
    return before, after


def join_sources(paths: list[Path]) -> str:
    texts = [path.read_text(encoding="utf-8") for path in paths]
    for path, text in zip(paths, texts):
        if found := re.search(r"</script|</style|<!--|/\*(DATA|SCRIPT)\*/", text, re.IGNORECASE):
            sys.exit(f"embed_page.py: {path} holds {found[0]}, which would break the page")
    return "\n".join(texts)


def assemble(template: Path, styles: list[Path], scripts: list[Path]) -> str:
    page = template.read_text(encoding="utf-8")
    page = join_sources(styles).join(split_at(page, "/*STYLE*/"))
    return join_sources(scripts).join(split_at(page, "/*SCRIPT*/"))


def c_array(name: str, text: str) -> str:
    data = text.encode() + b"\0"
    lines = [data[start:][:BYTES_PER_LINE] for start in range(0, len(data), BYTES_PER_LINE)]
    body = "".join(",".join(map(str, line)) + ",\n" for line in lines)
    return f"const unsigned char {name}[] = {{\n{body}}};\n"


def main() -> None:
    output, depfile, template, *scripts = map(Path, sys.argv[1:])
    styles = sorted(template.parent.glob("*.css"))
    before, after = split_at(assemble(template, styles, scripts), "/*DATA*/")
    output.write_text(
        '#include "html/template.h"\n'
        + c_array("page_before_data", before)
        + c_array("page_after_data", after)
    )
    # The folder stands for style sheets that come and go.
    needed = " ".join(str(path).replace(" ", "\\ ") for path in [template.parent, *styles])
    depfile.write_text(f"{output}: {needed}\n")


if __name__ == "__main__":
    main()
