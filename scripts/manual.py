"""MkDocs hooks that add the site's pages from outside docs/: the README, examples and the API.

Pages link to each other by their places in the repository, so that they can be read there too.
"""

import ast
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
# By the place in the repository, the place in the site.
TOP_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}
# A page's title, the public module, and the packages that define the page's names.
REFERENCE = {
    "loaders": ("Loaders", "stoker", ("loader", "diagnostics", "_util")),
    "torch": ("stoker.torch", "stoker.torch", ("torch",)),
    "datasets": ("Datasets", "stoker", ("datasets",)),
    "columns": ("Columns and files", "stoker", ("columns",)),
    "samplers": ("Samplers", "stoker", ("samplers",)),
    "collation": ("Collation", "stoker", ("collate",)),
    "transforms": ("stoker.transforms", "stoker.transforms", ("transforms",)),
}
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[^)\s]*\))")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path, uri in TOP_PAGES.items():
        files.append(File.generated(config, uri, abs_src_path=str(ROOT / path)))
    linked = {
        _target(page, link)
        for page in files.documentation_pages()
        for link in RELATIVE_LINK.findall(page.content_string)
    }
    for path in sorted(linked - TOP_PAGES.keys()):
        if not path.startswith("docs/") and (ROOT / path).is_file():
            text = (ROOT / path).read_text("utf-8")
            page = f"# {path}\n\n````{Path(path).suffix[1:]}\n{text}````\n"
            unlisted = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, _uri(path), content=page, inclusion=unlisted))
    for name, (title, module, packages) in REFERENCE.items():
        names = sorted(_exports(module, packages), key=lambda each: ("Loader" not in each, each))
        entries = [f"::: {module}.{each}" for each in names]
        page = "\n\n".join([f"# {title}", *entries])
        files.append(File.generated(config, f"reference/{name}.md", content=page))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def moved(link: re.Match[str]) -> str:
        uri = _uri(_target(page.file, link[0]))
        return posixpath.relpath(uri, posixpath.dirname(page.file.src_uri) or ".")

    return RELATIVE_LINK.sub(moved, markdown)


def _target(page: File, link: str) -> str:
    """The place in the repository that a page's link leads to."""
    folder = "" if page.src_uri in TOP_PAGES.values() else posixpath.dirname(f"docs/{page.src_uri}")
    return posixpath.normpath(posixpath.join(folder, link))


def _uri(path: str) -> str:
    """The place in the site of a file of the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    # MkDocs leaves out names that start with a dot.
    return TOP_PAGES.get(path, f"source/{path.lstrip('.')}.md")


def _exports(module: str, packages: tuple[str, ...]) -> Iterator[str]:
    """The public names that a module imports from these packages of stoker."""
    source = ROOT.joinpath("python", *module.split("."), "__init__.py").read_text("utf-8")
    prefixes = tuple(f"stoker.{package}." for package in packages)
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith(prefixes):
            names = (alias.asname or alias.name for alias in node.names)
            yield from (name for name in names if not name.startswith("_"))


class Docstrings(griffe.Extension):
    """Makes the reference show what `help()` does."""

    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        """Gives the value of a default that is a private constant."""
        for parameter in func.parameters:
            constant = func.module.members.get(str(parameter.default))
            if isinstance(constant, griffe.Attribute) and constant.is_private:
                parameter.default = constant.value

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Rewrites two forms that griffe does not know."""
        if obj.docstring is not None:
            text = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)
            obj.docstring.value = re.sub(r"(?m)^    (\w+(?:, \w+)+)(:.*(?:\n {8}.*)*)", _each, text)


def _each(entry: re.Match[str]) -> str:
    """An entry for each of the arguments that share one."""
    return "\n".join(f"    {name}{entry[2]}" for name in entry[1].split(", "))
