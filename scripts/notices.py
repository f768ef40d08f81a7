"""Writes the licences of everything that Cargo.lock links into the extension to one file.

With --check it writes nothing, and fails if that file is out of date.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTICES = ROOT / "THIRD_PARTY_NOTICES.txt"
LICENCE_FILE = re.compile(r"licen[cs]e|copying", re.IGNORECASE)
RULE = "=" * 80
SYSTEMS = ("unknown-linux-gnu", "apple-darwin", "pc-windows-msvc")

PREFACE = """\
stoker's extension module contains the following software, besides Rust's standard library
(MIT, Copyright The Rust Project Contributors).

This software is based in part on the work of the Independent JPEG Group.

scripts/notices.py writes this file from Cargo.lock.
"""

# The C libraries that crates bundle, and their notices.
BUNDLED = {
    "turbojpeg-sys": ("libjpeg-turbo", ["libjpeg-turbo/LICENSE.md", "libjpeg-turbo/README.ijg"]),
    "libdeflate-sys": ("libdeflate", ["libdeflate/COPYING"]),
    "libwebp-sys": ("libwebp", ["vendor/COPYING", "vendor/PATENTS"]),
}


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--quiet", "--all-features"]
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def linked_crates() -> list[dict[str, str]]:
    """For any of the platforms. Macros and build scripts leave no code in the extension."""
    targets = (f"--target={cpu}-{system}" for cpu in ("x86_64", "aarch64") for system in SYSTEMS)
    tree = cargo("tree", *targets, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    crates = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [crate for crate in crates if (crate["name"], f"v{crate['version']}") in linked]


def licence_files(crate: dict[str, str]) -> list[Path]:
    """Only the MIT licence where a crate offers it as a choice."""
    folder = Path(crate["manifest_path"]).parent
    files = sorted(path for path in folder.iterdir() if LICENCE_FILE.match(path.name))
    if not files and crate["name"] not in BUNDLED:
        sys.exit(f"{folder} has no licence file")
    mit = [path for path in files if "MIT" in path.name.upper()]
    return mit if mit and " AND " not in crate["license"] else files


def read(files: list[Path]) -> str:
    texts = (path.read_text(encoding="utf-8").strip("\n") for path in files)
    return "\n".join(line.rstrip() for line in "\n\n".join(texts).splitlines())


def render() -> str:
    titles_by_text: dict[str, list[str]] = {}
    for crate in sorted(linked_crates(), key=lambda crate: crate["id"]):
        name = f"{crate['name']} {crate['version']}"
        text = read(licence_files(crate)) or "The crate names its licence, and carries no text."
        titles_by_text.setdefault(text, []).append(f"{name} ({crate['license']})")
        if crate["name"] in BUNDLED:
            library, notices = BUNDLED[crate["name"]]
            text = read([Path(crate["manifest_path"]).parent / notice for notice in notices])
            titles_by_text[text] = [f"{library}, as bundled with {name}"]
    sections = (
        "\n".join([RULE, *titles, RULE, "", text, ""]) for text, titles in titles_by_text.items()
    )
    return "\n".join([PREFACE, *sections])


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        NOTICES.write_text(render(), encoding="utf-8", newline="\n")
    elif NOTICES.read_text(encoding="utf-8") != render():
        sys.exit(f"{NOTICES.name} is out of date. Run `python scripts/notices.py`.")
