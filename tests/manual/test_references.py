"""Whatever the manual names exists: pages, headings, commands, options and tests."""

import io
import re
from contextlib import redirect_stdout, suppress
from functools import cache

import pytest

from chartseal.cli import VERBS, main
from tests.manual.pages import PAGES, ROOT, text


@cache
def usage(*words):
    with redirect_stdout(shown := io.StringIO()), suppress(SystemExit):
        main([*words, "--help"])
    return shown.getvalue()


def unknown_words(command):
    verb, action, *_ = [*command.split(), ""]
    takes_action = re.search(r"\{[\w,-]+\}\s+\.\.\.|ACTION \.\.\.", usage(verb)) and re.fullmatch(
        r"[a-z][a-z-]*", action
    )
    shown = usage(verb, action) if takes_action else usage(verb)
    options = re.findall(r"(?<![\w-])--[a-z][\w-]*", command) if shown else [command]
    return [option for option in options if not re.search(rf"{re.escape(option)}(?![\w-])", shown)]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"(docs/{page}.md)" not in text("README")] == ["README"]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text(page)):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_their_options_exist(page):
    joined = re.sub(r"\\\n|\n +(?=\[--)", " ", text(page))
    commands = re.findall(rf"(?:^|`|\$ )chartseal ((?:{'|'.join(VERBS)})\b[^`\n#]*)", joined, re.MULTILINE)
    assert [word for command in commands if "…" not in command for word in unknown_words(command)] == []


def test_each_requirement_names_real_commands_and_tests():
    rows = [line.strip("|").split("|") for line in text("requirements").splitlines() if re.match(r"\| [RCT]\d", line)]
    assert len({row[0] for row in rows}) == len(rows) > 100
    for number, _, commands, tests in rows:
        assert [word for each in re.findall(r"`([a-z][^`.]*)`", commands) for word in unknown_words(each)] == [], number
        named = re.findall(r"`([\w/]+\.py)::(\w+)`", tests)
        assert named and len(named) == tests.count("`") // 2, number
        for file, name in named:
            assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text("utf-8"), f"{number}: {name}"
