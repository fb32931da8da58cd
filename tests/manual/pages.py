"""The manual's pages, and a reader who types their examples."""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from chartseal.cli import main

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}

# These install, train, measure or need other machines. Each feature has tests of its own.
NOT_TYPED = re.compile(
    r"^(make|pip|python|pytest|micromamba|docker|skopeo|dask|inspect|export)\b|^TLS="
    r"|^chartseal (serve|enclave|ledger) |--cluster |https://"
)


def text(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


def examples(page):
    """Each is (language, code, the output that is shown for it). Optional parts of a command are left out."""
    for language, code in blocks(page, "sh", "console", "python"):
        if language == "python":
            yield language, code, "\n".join(re.findall(r"^print\(.*\) +# (.*)", code, re.MULTILINE))
            continue
        code = re.sub(r" \[--[^]]*\]| +# .*|\\\n", "", code)
        typed = re.split(r"^\$ ", code, flags=re.MULTILINE)[1:] if language == "console" else code.splitlines()
        for command, _, shown in (each.partition("\n") for each in typed if each):
            yield "sh", command, shown.strip()


def follow(page, stand_ins=None, before=None):
    """Type a page's examples in the current folder.

    `stand_ins` replaces its placeholders. `before` has what people do meanwhile, by the start of the next example.
    """
    names = {}
    for language, code, shown in examples(page):
        for start, act in (before or {}).items():
            if code.startswith(start):
                act()
        if language == "sh" and NOT_TYPED.search(code):
            continue
        for placeholder, value in (stand_ins or {}).items():
            code = code.replace(placeholder, str(value))
        with redirect_stdout(printed := io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)):
            if language == "python":
                exec(code, names)
            elif code.startswith("chartseal "):
                assert main(shlex.split(code)[1:]) == 0, code
            else:
                path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
                printed.buffer.write(
                    subprocess.check_output(["bash", "-eo", "pipefail", "-c", code], env=os.environ | path)
                )
        assert not shown or printed.buffer.getvalue().decode().strip() == shown, code
