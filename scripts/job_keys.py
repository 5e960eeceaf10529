"""Prints the book's table of job keys from the command's schema: job_keys.py build/rayfit > book/src/keys.md"""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any


def values(node: dict[str, Any]) -> str:
    if "$ref" in node:
        return "an object"
    if "enum" in node:
        return ", ".join(f"`{choice}`" for choice in node["enum"])
    if "properties" in node.get("items", {}):
        return "a list of objects"
    if "items" in node:
        items = node["items"]
        each = f"lists of {values(items)}" if "items" in items else "numbers"
        word = f"`{node['pattern'].strip('^$')}`, or " if "pattern" in node else ""
        return f"{word}{node.get('maxItems', 'any number of')} {values(items) if 'enum' in items else each}"
    if node["type"] in ("number", "integer"):
        low = f"above {node['exclusiveMinimum']:g}" if "exclusiveMinimum" in node else f"{node['minimum']:g}"
        return f"{node['type']}, {low} to {node['maximum']:g}"
    return "" if node["type"] == "object" else str(node["type"])


def rows(node: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, key in node.get("properties", {}).items():
        default = f"`{json.dumps(key['default'])}`" if "default" in key else ""
        default = "required" if name in node["required"] else default
        label = f"`{prefix}{name}`" if prefix else f"**`{name}`**"
        yield f"| {label} | {values(key)} | {default} | {key['description']} |"
        yield from rows(key.get("items", key), f"{prefix}{name}.")


if __name__ == "__main__":
    schema = json.loads(subprocess.run([sys.argv[1], "schema"], capture_output=True, check=True).stdout)
    print("| key | values | default | meaning |", "| --- | --- | --- | --- |", *rows(schema), sep="\n")
