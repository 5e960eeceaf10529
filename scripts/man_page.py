"""Prints the man page, from the help of the command that is named."""

import re
import subprocess
import sys


def help_of(*words: str) -> str:
    return subprocess.run([sys.argv[1], *words, "--help"], capture_output=True, text=True, check=True).stdout


def escaped(text: str) -> str:
    return re.sub(r"^(?=[.'])", r"\\&", text.replace("-", r"\-"), flags=re.M)


def options(paragraph: str) -> list[str]:
    found = re.findall(r"^  (--\S+(?: [A-Z]+)?) +(.*)", paragraph, re.M)
    return [f".TP\n.B {escaped(words)}\n{escaped(summary)}" for words, summary in found]


def command_section(name: str) -> list[str]:
    title, details, example, *own_options, _, _ = help_of(name).split("\n\n")
    usage, summary = title.split(": ")
    lines = [f".SS {usage}", escaped(summary[0].upper() + summary[1:]), escaped(details)]
    lines += [".IP", ".EX", escaped(example.splitlines()[1].strip()), ".EE"]
    return lines + options("".join(own_options))


def main() -> None:
    purpose, commands, _, common_options, statuses = help_of().split("\n\n")
    lines = [r".\" Written by scripts/man_page.py.", ".TH RAYFIT 1", ".SH NAME"]
    lines += [escaped(purpose.replace("rayfit", "rayfit -").rstrip("."))]
    lines += [".SH SYNOPSIS", ".B rayfit", "COMMAND [FILE]... [OPTION]...", ".SH COMMANDS"]
    for name in re.findall(r"^  rayfit (\w+)", commands, re.M):
        lines += command_section(name)
    lines += [".SH OPTIONS OF EVERY COMMAND", *options(common_options)]
    print(*lines, ".SH EXIT STATUS", statuses.removeprefix("Exit status: ").strip(), sep="\n")


if __name__ == "__main__":
    main()
