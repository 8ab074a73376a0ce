"""Runs the examples in README.md and docs/, and checks the links in every Markdown page.

Each `python` or `c` block is a whole program. Those under one heading run in order in one folder,
so that one can read a file that another wrote. If the paragraph "This prints:" and a `text` block
follow a program, its output must be that text. A C block with no `main` is only compiled.

A block that cannot run starts with a comment that says "Not run by the tests: REASON".
"""

import re
import shlex
import sys
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from installation import run
from paths import ROOT

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = sorted({*MANUAL, *ROOT.glob("*.md")})
PROGRAM_LANGUAGES = {"python", "c"}
OTHER_LANGUAGES = {"sh", "console", "text"}
NOT_RUN = re.compile(r"(#|/\*) Not run by the tests: \w")
OUTPUT_FOLLOWS = "This prints:"
LOCAL_SPARK = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


class Example(NamedTuple):
    language: str
    source: str
    output: str | None


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def blocks(page):
    """Return the page's code blocks, and the text of its headings, paragraphs and table cells.

    Each comes with the anchor of the heading that it is under, as GitHub makes it.
    """
    tokens = MarkdownIt("commonmark").enable("table").parse(page.read_text())
    found, anchor, uses = [], "", Counter()
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if previous and previous.type == "heading_open":
            title = "".join(child.content for child in token.children)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            anchor = f"{slug}-{uses[slug]}" if uses[slug] else slug
            uses[slug] += 1
        if token.type in ("inline", "fence", "code_block"):
            found.append((anchor, token))
    return found


def examples_by_section():
    sections = defaultdict(list)
    for page in MANUAL:
        for index, (anchor, block) in enumerate(blocks(page)):
            if block.info in PROGRAM_LANGUAGES and not NOT_RUN.match(block.content):
                following = [token.content for _, token in blocks(page)[index + 1 : index + 3]]
                output = following[1] if following[:1] == [OUTPUT_FOLLOWS] else None
                example = Example(block.info, block.content, output)
                sections[f"{name_of(page)}#{anchor}"].append(example)
    for name, examples in sections.items():
        uses_spark = any("pyspark" in example.source for example in examples)
        yield pytest.param(examples, id=name, marks=[pytest.mark.slow] if uses_spark else [])


def broken_links(page):
    for _, block in blocks(page):
        for child in block.children or ():
            address = child.attrs.get("href") or child.attrs.get("src")
            if not address or (link := urlsplit(address)).scheme:
                continue
            target = (page.parent / unquote(link.path)).resolve() if link.path else page
            if not target.exists() or (link.fragment and not has_anchor(target, link.fragment)):
                yield address


def has_anchor(page, fragment):
    return page.suffix == ".md" and any(anchor == unquote(fragment) for anchor, _ in blocks(page))


def run_c(source, folder, installed):
    """Compile against the installed library, and return what the program prints, if it is one."""
    (folder / "example.c").write_text(source)
    compiler = ["cc", "-std=c11", "-Werror", "-Wall", "-Wextra", "-Wpedantic", "example.c"]
    if not re.search(r"\bmain\(", source):
        run(*compiler, "-c", *shlex.split(installed.pkg_config("--cflags")), cwd=folder)
        return ""
    flags = shlex.split(installed.pkg_config("--cflags", "--libs"))
    run(*compiler, "-o", "example", *flags, cwd=folder)
    return run(folder / "example", cwd=folder, LD_LIBRARY_PATH=str(installed.libraries)).stdout


@pytest.mark.parametrize("examples", list(examples_by_section()))
def test_the_examples_run(examples, tmp_path, request, run_python):
    for example in examples:
        if example.language == "python":
            script = tmp_path / "example.py"
            script.write_text(example.source)
            output = run_python(script, cwd=tmp_path, timeout=300, **LOCAL_SPARK).stdout
        else:
            output = run_c(example.source, tmp_path, request.getfixturevalue("installed"))
        if example.output is not None:
            assert output == example.output


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_every_code_block_names_a_known_language(page):
    """Otherwise a program that is marked `py`, or only indented, would never be run."""
    languages = {block.info for _, block in blocks(page) if block.type != "inline"}
    assert languages <= PROGRAM_LANGUAGES | OTHER_LANGUAGES


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_relative_link_resolves(page):
    assert list(broken_links(page)) == []
