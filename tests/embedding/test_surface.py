"""What programs were written against stays."""

import ctypes
import re

import pytest
import surface
from rayfit import _abi

pytestmark = pytest.mark.plain_build


def test_nothing_recorded_has_gone_and_nothing_is_unrecorded():
    found, recorded = surface.surface(), surface.recorded()
    assert sorted(recorded - found) == [], "these have gone or changed, which breaks programs"
    assert sorted(found - recorded) == [], "to keep these for good, run scripts/python scripts/surface.py"


def test_every_declared_function_is_exported():
    names = re.findall(r"c function (\w+)", "\n".join(surface.recorded()))
    assert len(names) > 50
    assert [name for name in names if not name.endswith("_default") and not hasattr(_abi.library, name)] == []


def test_the_bindings_structs_are_the_headers():
    record = "\n".join(surface.recorded())
    structs = [x for x in vars(_abi).values() if isinstance(x, type) and ctypes.Structure in x.__bases__]
    assert len(structs) > 10
    for struct in structs:
        places = {name: int(at) for name, at in re.findall(rf"field {struct.__name__}\.(\w+): .* at (\d+)", record)}
        assert {name: getattr(struct, name).offset for name, _ in struct._fields_} == places
    for code, name in enumerate(_abi.TYPES[1:], 1):
        assert f"c constant RF_{name[0].upper()}{8 * int(name[1])} = {code}" in surface.recorded()
