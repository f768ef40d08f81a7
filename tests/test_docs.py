"""All examples run, the manual's links lead somewhere, and every public name is described."""

import contextlib
import enum
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import stoker
import stoker.torch
from tests.support import make_folder, run_python

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGE = Path(stoker.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]
PUBLIC_MODULES = [stoker, stoker.transforms, stoker.torch]


def examples(page):
    """Blocks marked `py` are fragments of a larger program."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    make_folder(tmp_path / "train")
    (tmp_path / "page.py").write_text("\n".join(examples(page)), "utf-8")
    code = "import runpy; runpy.run_path('page.py', run_name='__main__'); print('done')"
    assert run_python(code, cwd=tmp_path).endswith("done")


def test_the_example_of_a_step_is_its_source():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    source = (ROOT / "src/image/transform/steps/random_solarize.rs").read_text("utf-8")
    assert " ".join(source.split()) in " ".join(page.split())


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_run(name, tmp_path):
    """In a process of their own, since an example may seed or patch for good."""
    code = """
        import doctest, importlib, os, shutil, sys, numpy, stoker
        # Public names only, since a reader who copies the example lacks the module's others.
        module = importlib.import_module(sys.argv[1])
        names = {name: getattr(stoker.transforms, name) for name in stoker.transforms.__all__}
        names |= {"np": numpy, "stoker": stoker}
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
        for test in doctest.DocTestFinder().find(module, globs=names):
            if test.examples:
                shutil.copytree("train", f"{test.name}/train")
                os.chdir(test.name)
                runner.run(test, out=sys.stderr.write)
                os.chdir("..")
        sys.exit(runner.failures > 0 or runner.tries == 0)
    """
    make_folder(tmp_path / "train")
    run_python(code, name, cwd=tmp_path)


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/recipes/*.md"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("stoker")


def public_things(module):
    """Each public class, function, method and property of stoker's own, with its docstring."""
    things = list(filter(is_ours, (getattr(module, name) for name in module.__all__)))
    assert len(things) > 5
    for thing in things:
        # Not `inspect.getdoc`, which would settle for a base class's.
        yield thing.__name__, thing, thing.__doc__
        for name, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
            code = member.fget if isinstance(member, property) else member
            if inspect.isroutine(code) and is_ours(code) and not name.startswith("_"):
                yield code.__qualname__, code, inspect.getdoc(member)


def unexplained_arguments(thing, text):
    if inspect.isclass(thing) and issubclass(thing, enum.Enum):
        return []
    # A class may refer to the public class that it derives from.
    for name in re.findall(r"`(stoker\.[\w.]+)`", text) if inspect.isclass(thing) else ():
        with contextlib.suppress(AttributeError):
            if (base := pkgutil.resolve_name(name)) in thing.__mro__[1:]:
                text += f"{base.__doc__} `*args` `**kwargs`"
    # Only entries under `Args:` and names in backticks count, since prose may match by luck.
    entries = re.findall(r"^ *((?:\**\w+, )*\**\w+):|`\**(\w+)", text, re.MULTILINE)
    named = set(re.findall(r"\w+", " ".join(map(" ".join, entries))))
    return set(inspect.signature(thing).parameters) - named - {"self"}


@pytest.mark.parametrize("module", PUBLIC_MODULES, ids=lambda module: module.__name__)
def test_public_names_have_docstrings(module):
    assert [name for name, _, text in public_things(module) if not text] == []


@pytest.mark.parametrize("module", PUBLIC_MODULES, ids=lambda module: module.__name__)
def test_docstrings_name_every_argument(module):
    missing = {
        f"{name}({argument})"
        for name, thing, text in public_things(module)
        for argument in unexplained_arguments(thing, text or "")
    }
    assert not missing, " ".join(sorted(missing))
