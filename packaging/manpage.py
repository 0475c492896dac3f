"""A command's description as a man page."""

from description import Option, Page

ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti"})


def title(page: Page) -> str:
    return page.name.replace(" ", "-")


def roff(text: str) -> str:
    return r"\&" + text.translate(ESCAPES)


def option_lines(option: Option) -> list[str]:
    flags = ", ".join(rf"\fB{roff(flag)}\fR" for flag in option.flags)
    value = rf"=\fI{roff(option.placeholder)}\fR" if option.placeholder else ""
    return [".TP", flags + value, roff(option.help)]


def example_lines(example: list[str]) -> list[str]:
    command, *remarks = example
    return [".TP", rf"\fB{roff(command)}\fR", *map(roff, remarks)]


def render(page: Page, version: str, related: list[Page]) -> str:
    summary = page.summary.removeprefix(f"{page.name} ").removesuffix(".")
    lines = [f'.TH {title(page).upper()} 1 "" "{version}" "qprof manual"', ".nh", ".ad l"]
    lines += [".SH NAME", rf"{title(page)} \- {summary.translate(ESCAPES)}"]
    lines += [".SH SYNOPSIS", ".nf", *map(roff, page.usage), ".fi"]
    if page.commands:
        lines.append(".SH COMMANDS")
    for name, command in page.commands.items():
        lines += [".TP", rf"\fB{roff(name)}\fR", roff(command.summary)]
    if page.groups:
        lines.append(".SH OPTIONS")
    for heading, options in page.groups.items():
        lines.append(f".SS {roff(heading)}")
        lines += [line for option in options for line in option_lines(option)]
    lines.append(".SH EXAMPLES")
    lines += [line for example in page.examples for line in example_lines(example)]
    if page.commands:
        lines += [".SH ENVIRONMENT", ".TP", ".B NO_COLOR", "Turns colour off, unless it is empty."]
        lines += [".TP", ".B DEBUGINFOD_URLS",
                  "Servers to ask for the debug files of stripped code, by its build id."]
    lines += [".SH SEE ALSO", ",\n".join(rf"\fB{roff(title(other))}\fR(1)" for other in related)]
    return "\n".join(lines) + "\n"
