"""A program's options as bash and zsh completion. Bash's works without bash-completion too."""

import re
import shlex
from string import Template

from description import Option, Page

# Bash splits "--sort=self" into three words. With no reply, it offers file names.
BASH = Template(r"""_${program}() {
    local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} words= i
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
        return 0
    done
    if [[ $word == = ]]; then
        word=
    elif [[ $flag == = ]]; then
        flag=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    case "${COMP_WORDS[1]} $flag $word" in
${cases}
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _${program} ${program}
""")

ZSH_COMMANDS = Template("""local -a commands=(${commands})
if (( CURRENT == 2 )); then
    if [[ $PREFIX == -* ]]; then compadd -- --help --version; else _describe command commands; fi
    return
fi
shift words
(( CURRENT-- ))
local separator=${words[(i)--]}
if (( separator < CURRENT )); then
    shift $separator words
    (( CURRENT -= separator ))
    _normal
    return
fi
case $words[1] in
${cases}
esac
""")


def bash_cases(command: str, page: Page) -> list[str]:
    cases = []
    for option in page.options:
        if option.kind not in ("switch", "file"):
            pattern = " | ".join(f"{command}' {flag} '*" for flag in option.flags)
            folders = " -o dirnames" if option.kind == "folder" else ""
            cases.append(f"{pattern}) words='{' '.join(option.choices)}'; "
                         f"compopt +o default{folders} 2>/dev/null ;;")
    flags = " ".join(option.flags[-1] for option in page.options)
    return [*cases, f"{command}' '*' -'*) words='{flags}' ;;"]


def bash(program: Page) -> str:
    commands = program.commands
    if commands:
        names = " ".join(commands)
        cases = [f"""*" $1 $word") words='{names} --help --version' ;;""",
                 f"'help help '*) words='{names}' ;;"]
        cases += [case for name, page in commands.items() for case in bash_cases(name, page)]
    else:
        cases = bash_cases("*", program)
    return BASH.safe_substitute(program=program.name, cases="\n".join(f"    {c}" for c in cases))


def zsh_specs(option: Option) -> list[str]:
    text = re.sub(r"([\[\]:\\])", r"\\\1", option.help)
    repeats = "*" if option.repeatable else ""
    if option.kind == "switch":
        return [f"{flag}[{text}]" for flag in option.flags]
    action = {"text": " ", "file": "_files", "folder": "_files -/",
              "choice": f"({' '.join(option.choices)})"}[option.kind]
    value = (option.placeholder or "").replace(":", r"\:") + ":" + action
    return [
        f"{repeats}{flag}{'=' if flag.startswith('--') else '+'}[{text}]:{value}"
        for flag in option.flags
    ]


def zsh_arguments(page: Page) -> str:
    specs = [spec for option in page.options for spec in zsh_specs(option)]
    specs.append("1:command:{_describe command commands}" if page.name == "qprof help"
                 else "*:file:_files")
    return " \\\n    ".join(["_arguments", *map(shlex.quote, specs)])


def zsh(program: Page) -> str:
    commands = program.commands
    heading = f"#compdef {program.name}\n"
    if not commands:
        return f"{heading}{zsh_arguments(program)}\n"
    return heading + ZSH_COMMANDS.safe_substitute(
        commands=shlex.join(f"{name}:{page.summary}" for name, page in commands.items()),
        cases="\n".join(f"{name}) {zsh_arguments(page)} ;;" for name, page in commands.items()),
    )
