"""The manual's examples run, its links lead somewhere, and every public name is described."""

import inspect
import re
from pathlib import Path

import pytest

import stoker
import stoker.torch
from tests.support import make_folder, run_python

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Blocks marked `py` are fragments of a larger program."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    make_folder(tmp_path / "train")
    (tmp_path / "page.py").write_text("\n".join(examples(page)), "utf-8")
    code = "import runpy; runpy.run_path('page.py', run_name='__main__'); print('done')"
    assert run_python(code, cwd=tmp_path).endswith("done")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def undescribed(thing):
    # Not `inspect.getdoc`, which would settle for a base class's.
    if not thing.__doc__:
        yield thing.__name__
    for name, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
        code = member.fget if isinstance(member, property) else member
        is_ours = inspect.isroutine(code) and str(getattr(code, "__module__", "")).startswith(
            "stoker"
        )
        if is_ours and not name.startswith("_") and not inspect.getdoc(member):
            yield f"{thing.__name__}.{name}"


@pytest.mark.parametrize("module", [stoker, stoker.transforms, stoker.torch])
def test_public_names_have_docstrings(module):
    things = [getattr(module, name) for name in module.__all__]
    ours = [thing for thing in things if getattr(thing, "__module__", "").startswith("stoker")]
    assert len(ours) > 5
    assert [name for thing in ours for name in undescribed(thing)] == []
