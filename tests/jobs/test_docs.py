"""The examples run, and the manual says what the program does."""

import json
import re
import shutil
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import scenes
from command import RAYFIT, ROOT

import book

BOOK = ROOT / "book" / "src"
EXAMPLES = ["adjust.json", "simulate.json", "register.json", "project_at_result.json", "scan.json", "reconstruct.json"]
EXAMPLES += ["clean_scan.json", "align.json", "register_from_scan.json", "spectrum.json", "plan.json"]


def test_every_example_runs_and_fits_the_schema(folder, book_digest):
    assert sorted(EXAMPLES) == sorted(path.name for path in (ROOT / "configs").glob("*.json"))
    schema, summaries = folder.summary("schema"), {}
    shutil.copytree(ROOT / "configs", folder.path, dirs_exist_ok=True)
    for name in EXAMPLES:
        jsonschema.validate(json.loads((folder / name).read_text()), schema)
        summary = summaries[name] = folder.summary("run", name)
        assert book_digest(folder / summary["result"]) == summary["digest"]
    for name, most in [("pose.h5", 0.05), ("pose_from_scan.h5", 0.1)]:
        assert (
            scenes.corner_error(folder.read("pose/matrix", name), folder.read("pose/matrix", "radiographs.h5")) < most
        )
    assert abs(summaries["reconstruct.json"]["axis_column"] - 34.25) < 0.05
    expected = 1e4 * np.exp(-folder.read("exchange/data", "predicted.h5"))
    assert abs(np.std((folder.read("exchange/data", "radiographs.h5") - expected) / np.sqrt(expected)) - 1) < 0.02


@pytest.mark.parametrize(
    "text", ["{{#include gone.md}}", "{{#include ../../src/numeric/tree.h:gone}}", "[a](gone.md)", "[a](files.md#gone)"]
)
def test_the_book_refuses_what_leads_nowhere(text):
    assert book.faults(BOOK / "start.md", "[a](files.md#the-digest) {{#include ../../src/numeric/tree.h:fold}}") == []
    assert len(book.faults(BOOK / "start.md", text)) == 1


def test_every_warning_has_its_entry():
    entries = re.findall(r"^\| (`.*?) \|", (BOOK / "messages.md").read_text().partition("## Warnings")[2], re.M)
    phrases = [phrase for entry in entries for phrase in re.findall("`(.*?)`", entry)]
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    source = re.sub(r'"\s+(PRId64\s+)?"', "", source).replace('\\"', "\0")
    notes = re.findall(r'rf_scope_note\([^;"]*"(.*?)"', source)
    phrases = [phrase.replace('"', "\0") for phrase in phrases]
    worded = [note for note in notes if re.search("[a-z]{3}", note)]
    assert len(worded) > 50 and [note for note in worded if not any(phrase in note for phrase in phrases)] == []
    assert [phrase for phrase in phrases if phrase not in source] == []


def test_the_table_of_keys_is_current():
    words = [sys.executable, ROOT / "scripts" / "job_keys.py", RAYFIT]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == (BOOK / "keys.md").read_text()


def test_the_man_page_is_current():
    words = [sys.executable, ROOT / "scripts" / "man_page.py", RAYFIT]
    page = (ROOT / "packaging" / "rayfit.1").read_text()
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == page


def test_a_command_takes_the_options_that_its_help_lists(folder):
    def options(name):
        return set(re.findall(r"^  (--\S+(?: [A-Z]+)?) ", folder.call(name, "--help").stdout, re.M))

    assert folder.call("help", "verify").stdout == folder.call("verify", "--help").stdout
    assert "--junit FILE" in options("verify") - options("run")
    for option in (options("verify") | options("preview")) - options("run"):
        name = option.split()[0]
        assert f"takes no {name}" in folder.call("run", "job.json", name, 1, status=2).stderr


def test_the_shipped_schema_is_current(folder):
    assert json.loads((ROOT / "schema" / "job.schema.json").read_text()) == folder.summary("schema")


def test_links_into_the_book_lead_somewhere():
    """Those within the book are checked as it is built."""
    for target in re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / "README.md").read_text()):
        assert (ROOT / target).exists(), target
    for source in [*(ROOT / "src").rglob("*.*"), *(ROOT / "include").rglob("*.h")]:
        for target in re.findall(r"book/src/\w+\.md", source.read_text()):
            assert (ROOT / target).exists(), f"{source.name}: {target}"
