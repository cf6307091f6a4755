"""Fails if the library has a public name that no code in the docs mentions. It needs libclang's bindings."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, CursorKind, Index, TranslationUnit

ROOT = Path(__file__).resolve().parents[2]
SOURCE = "".join(f"#include <posta/{name}.hpp>\n" for name in ("images", "chemistry/xyz", "mpi"))
FLAGS = ["-std=c++20", f"-I{ROOT}/include", "-I/usr/include/eigen3"]
FLAGS += [f"-I{header.parent}" for header in Path("/usr/lib").glob("*/openmpi/include/mpi.h")]
SCOPES = {
    CursorKind.NAMESPACE,
    CursorKind.CLASS_DECL,
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.ENUM_DECL,
}
PARAMETERS = {CursorKind.TEMPLATE_TYPE_PARAMETER, CursorKind.TEMPLATE_NON_TYPE_PARAMETER}


def public_names(scope: Cursor) -> Iterator[Cursor]:
    for member in scope.get_children():
        if not member.kind.is_declaration() or member.kind in PARAMETERS or member.semantic_parent.spelling == "detail":
            continue
        if member.access_specifier == AccessSpecifier.PRIVATE or not re.fullmatch(r"(?!detail$)\w+", member.spelling):
            continue
        if member.kind != CursorKind.NAMESPACE:
            yield member
        if member.kind in SCOPES:
            yield from public_names(member)


def main() -> None:
    unit = Index.create().parse("all.cpp", FLAGS, [("all.cpp", SOURCE)], TranslationUnit.PARSE_SKIP_FUNCTION_BODIES)
    if errors := [str(found) for found in unit.diagnostics if found.severity >= found.Error]:
        sys.exit("\n".join(errors))
    pages = (page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    code = (span for page in pages for span in re.findall(r"```.*?```|`[^`]*`", page, re.DOTALL))
    documented = set(re.findall(r"\w+", " ".join(code)))
    names = [name for top in unit.cursor.get_children() if top.spelling == "posta" for name in public_names(top)]
    missing = [
        f"{name.location.file}:{name.location.line}: the docs do not mention {name.spelling}"
        for name in names
        if name.spelling not in documented
    ]
    if missing or not names:
        sys.exit("\n".join(missing) or "no names were found")


if __name__ == "__main__":
    main()
