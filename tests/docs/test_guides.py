"""The guides' programs print what the guides say, and every link in the docs leads somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


@pytest.mark.parametrize("page", ["following-the-log.md", "removing-data.md", "surviving-a-deploy.md"])
def test_a_guides_programs_run_in_order(page, tmp_path):
    text = (ROOT / "docs/guides" / page).read_text()
    code, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)) for kind in ("python", "text"))
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == shown, done.stderr


def test_the_readmes_program_dies_and_then_goes_on(tmp_path):
    text = (ROOT / "README.md").read_text()
    code, console = (re.search(rf"```{kind}\n(.*?)```", text, re.DOTALL)[1] for kind in ("python", "console"))
    (tmp_path / "agent.py").write_text(code)
    commands = [[sys.executable, *shlex.split(line)] for line in re.findall(r"^\$ python (.*)", console, re.MULTILINE)]

    runs = [subprocess.run(each, cwd=tmp_path, capture_output=True, text=True, timeout=120) for each in commands]

    assert [(run.returncode, run.stderr) for run in runs] == [(1, ""), (0, "")]
    assert runs[1].stdout == re.sub(r"\$ python .*\n", "", console)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    pages, broken, from_readme = sorted((ROOT / "docs").rglob("*.md")), [], set()
    for page in [*ROOT.glob("*.md"), *pages]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
            from_readme |= {target} if page.name == "README.md" else set()
    assert (broken, [page.name for page in pages if page not in from_readme]) == ([], [])
