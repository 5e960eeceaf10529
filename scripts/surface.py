"""Lists the public surface, one fact to a line: C declarations, Python signatures, job keys and options.

These are what the source of a program depends on. The layouts of structs and the numbers of enums are free to change.
tests/surface.txt is the record. `scripts/python scripts/surface.py` adds what is new to it, and never removes a line.
"""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from pycparser import CParser, c_ast, c_generator

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "tests" / "surface.txt"
INCLUDE = "#include <rayfit/rayfit.h>\n"
COMPILER = ["gcc", "-std=c11", "-I", str(ROOT / "include"), "-x", "c", "-"]
MODULES = ["", ".convert", ".lie", ".points", ".torch", ".torch.lie", ".torch.points"]


def output(*words: object, text: str = "") -> str:
    return subprocess.run(list(map(str, words)), input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def type_name(node: Any) -> str:
    def unname(part: Any) -> None:
        if isinstance(part, c_ast.TypeDecl):
            part.declname = None
        for _, child in part.children():
            unname(child)

    unname(node)
    return str(c_generator.CGenerator().visit(c_ast.Typename(None, [], None, node))).strip()


def c_facts(node: Any) -> Iterator[str]:
    name, kind = getattr(node, "name", None) or "", getattr(node, "type", None)
    inner = getattr(kind, "type", kind) if isinstance(kind, c_ast.TypeDecl) else kind
    if isinstance(inner, c_ast.Enum):
        yield from (f"constant {value.name}" for value in inner.values.enumerators)
    if isinstance(node, c_ast.FuncDef) and node.decl.name.startswith("rf_"):
        yield f"function {node.decl.name}: {type_name(node.decl.type)}"
    elif name.startswith("rf_") and isinstance(kind, c_ast.FuncDecl):
        yield f"{'callback' if isinstance(node, c_ast.Typedef) else 'function'} {name}: {type_name(kind)}"
    elif name.startswith("rf_"):
        yield f"type {name}"
        yield from (f"field {name}.{f.name}: {type_name(f.type)}" for f in getattr(inner, "decls", None) or [])


def c_surface() -> list[str]:
    source = output(
        *COMPILER, "-E", "-P", "-D__attribute__(x)=", "-D__extension__=", "-D__restrict=", "-D__asm__(x)=", text=INCLUDE
    )
    facts = [fact for node in CParser().parse(source).ext for fact in c_facts(node)]
    macros = re.findall(r"define (RF_\w+)", output(*COMPILER, "-E", "-dM", text=INCLUDE))
    return [f"c {fact}" for fact in facts] + [f"c macro {name}" for name in macros]


def python_facts(name: str, thing: Any) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isfunction(thing):
        parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
        yield f"python {name} needs ({', '.join(p.name for p in parameters if p.default is p.empty)})"
        for place, p in enumerate(parameters):
            default = "" if p.default is p.empty else f" = {p.default!r}"
            yield f"python {name} {'keyword' if p.kind == p.KEYWORD_ONLY else f'argument {place}'}: {p.name}{default}"
    elif hasattr(thing, "_fields"):
        yield f"python {name} is the tuple {thing._fields}"
    elif inspect.isclass(thing):
        own = [base for base in thing.__mro__ if base.__module__.startswith("rayfit")]
        members = {key: value for base in reversed(own) for key, value in vars(base).items()}
        yield from (f"python {name} is a {base.__name__}" for base in thing.__mro__[1:] if issubclass(base, Exception))
        if dataclasses.is_dataclass(thing):
            members |= {field.name: None for field in dataclasses.fields(thing)}
        for key, member in members.items():
            made = key == "__init__" and not dataclasses.is_dataclass(thing) and thing.__name__ != "Group"
            if made or key == "__enter__" or not key.startswith("_"):
                yield from python_facts(f"{name}.{key}", member)


def python_surface() -> list[str]:
    """Signatures need no real PyTorch."""
    torch = mock.MagicMock(float32="torch.float32", Tensor=object)
    torch.nn.Module = torch.autograd.Function = object
    with mock.patch.object(sys, "path", [str(ROOT / "build" / "python"), *sys.path]):
        __import__("rayfit")
        with mock.patch.dict(sys.modules, torch=torch), mock.patch.dict(vars(sys.modules["rayfit"])):
            __import__("rayfit.torch")
            modules = [sys.modules["rayfit" + name] for name in MODULES]
    return [f for m in modules for key in m.__all__ for f in python_facts(f"{m.__name__}.{key}", getattr(m, key))]


def key_facts(name: str, schema: dict[str, Any]) -> Iterator[str]:
    types = schema.get("type", [])
    yield from (f"{name} type {json.dumps(kind)}" for kind in ([types] if isinstance(types, str) else types))
    yield from [f"{name} default {json.dumps(schema['default'])}"] if "default" in schema else []
    yield from (f"{name} takes {json.dumps(word)}" for word in schema.get("enum", []))
    if "properties" in schema:
        yield f"{name} needs {json.dumps(schema.get('required', []))}"
    for key, inner in schema.get("properties", {}).items():
        yield f"{name}.{key}"
        yield from key_facts(f"{name}.{key}", inner)
    for inner in [*schema.get("anyOf", []), *schema.get("oneOf", [])]:
        yield from key_facts(name, inner)
    if isinstance(schema.get("items"), dict):
        yield from key_facts(f"{name}[]", schema["items"])


def surface() -> set[str]:
    command = ROOT / "build" / "rayfit"
    names = re.findall(r"(?<=  rayfit )\w+", output(command, "--help"))
    words = {*names, *(word for name in names for word in re.findall(r"--[\w-]+", output(command, name, "--help")))}
    keys = key_facts("job", json.loads(output(command, "schema")))
    return {*c_surface(), *python_surface(), *keys, *(f"command {word}" for word in words)}


def recorded() -> set[str]:
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | surface())))
