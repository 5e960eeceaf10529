"""The manual's mdBook preprocessor.

It turns formulas into MathML, which browsers draw with no script and no network. They are written as GitHub takes them:
in a `math` block, or between dollars and backticks. And it fails on a broken include or link, which mdBook lets pass.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert

PAGES = Path(__file__).parents[1] / "book" / "src"


def prose(text: str) -> str:
    return re.sub(r"```.*?```|\$`.*?`\$", "", text, flags=re.S)


def headings(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", prose(page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def faults(page: Path, text: str) -> list[str]:
    found = []
    for name, anchor in re.findall(r"\{\{#include ([^:}]+):?([^}]*)\}\}", text):
        file, marks = page.parent / name, [f"ANCHOR: {anchor}\n", f"ANCHOR_END: {anchor}\n"]
        if not file.is_file() or (anchor and not all(mark in file.read_text() for mark in marks)):
            found.append(f"{page.name}: there is no {name} {anchor} to include")
    for name, heading in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose(text)):
        file = page.parent / name if name else page
        listed = file.suffix != ".md" or f"({file.name})" in (PAGES / "SUMMARY.md").read_text()
        if not file.is_file() or name.startswith("..") or not listed or (heading and heading not in headings(file)):
            found.append(f"{page.name}: the link to {name}#{heading} leads nowhere")
    return found


def mathml(latex: str, display: str) -> str:
    """Markdown reads on between inline tags, so its own signs become references."""
    return re.sub(r"[*_\[\]\\|~`]", lambda sign: f"&#{ord(sign[0])};", convert(latex, display=display))


def process(items: list[Any]) -> list[str]:
    found = []
    for chapter in (item["Chapter"] for item in items if isinstance(item, dict) and "Chapter" in item):
        found += faults(PAGES / chapter["path"], chapter["content"]) + process(chapter["sub_items"])
        text = re.sub(r"```math\n(.*?)```", lambda m: mathml(m[1], "block"), chapter["content"], flags=re.S)
        chapter["content"] = re.sub(r"\$`(.*?)`\$", lambda m: mathml(m[1], "inline"), text)
    return found


if __name__ == "__main__" and sys.argv[1:2] != ["supports"]:
    whole = json.load(sys.stdin)[1]
    if broken := process(whole["items"]):
        sys.exit("\n".join(broken))
    json.dump(whole, sys.stdout)
