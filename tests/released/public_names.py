"""Checks the library's public names. It needs libclang's bindings.

Each must be mentioned in the docs' code, and none that names.txt lists may go, change its type, or leave its header.
With --print it prints today's list instead, from which a release adds its new lines to names.txt. That leaves out the
headers within folders that declare no public name.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, CursorKind, Index, TranslationUnit

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include"
SOURCE = "".join(f"#include <posta/{name}.hpp>\n" for name in ("images", "io/xyz", "mpi", "onnx", "potential"))
C_HEADER = "posta/c/posta.h"
SOURCE += f"#include <{C_HEADER}>\n"
FLAGS = ["-std=c++20", f"-I{INCLUDE}", "-I/usr/include/eigen3"]
FLAGS += [f"-I{header.parent}" for header in Path("/usr/lib").glob("*/openmpi/include/mpi.h")]
UMBRELLAS = ["posta/posta.hpp", "posta/images.hpp", "posta/io/xyz.hpp", "posta/mpi.hpp", "posta/potential.hpp"]
UMBRELLAS += ["posta/onnx.hpp"]
SCOPES = {
    CursorKind.NAMESPACE,
    CursorKind.CLASS_DECL,
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.ENUM_DECL,
}
CALLABLES = {CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE, CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR}
NOT_NAMES = {CursorKind.TEMPLATE_TYPE_PARAMETER, CursorKind.TEMPLATE_NON_TYPE_PARAMETER, CursorKind.DESTRUCTOR}


@dataclass
class Name:
    word: str
    header: str
    # A function has one for each number of arguments that it can be called with, the longest first.
    forms: list[str]


def forms_of(member: Cursor, name: str) -> list[str]:
    if member.kind == CursorKind.FIELD_DECL:
        return [f"{name}: {member.type.spelling}"]
    if member.kind == CursorKind.ENUM_CONSTANT_DECL:
        return [f"{name} = {member.enum_value}"]
    if member.kind not in CALLABLES:
        return [name]
    parameters = [child for child in member.get_children() if child.kind == CursorKind.PARM_DECL]
    types = [parameter.type.spelling for parameter in parameters]
    needed = sum("=" not in [token.spelling for token in parameter.get_tokens()] for parameter in parameters)
    qualifier = " const" if member.is_const_method() else ""
    if (result := member.result_type.spelling) != "void":
        qualifier += f" -> {'internal' if 'detail::' in result else result}"
    return [f"{name}({', '.join(types[:count])}){qualifier}" for count in range(len(types), needed - 1, -1)]


def public_names(scope: Cursor, path: str) -> Iterator[Name]:
    for member in scope.get_children():
        if not member.kind.is_declaration() or member.kind in NOT_NAMES or member.semantic_parent.spelling == "detail":
            continue
        word = member.spelling if member.spelling.startswith("operator") else member.spelling.partition("<")[0]
        if member.access_specifier == AccessSpecifier.PRIVATE or word in ("", "detail"):
            continue
        if member.kind == CursorKind.NAMESPACE:
            yield from public_names(member, path)  # The only others are inline.
            continue
        header = str(Path(member.location.file.name).relative_to(INCLUDE))
        yield Name(word, header, [form for form in forms_of(member, path + word) if "detail::" not in form])
        if member.kind in SCOPES:
            yield from public_names(member, f"{path}{word}::")


def c_names(block: Cursor) -> Iterator[Name]:
    if block.location.file.name.endswith(C_HEADER):
        for member in block.walk_preorder():
            if member.kind in (CursorKind.FUNCTION_DECL, CursorKind.ENUM_CONSTANT_DECL):
                yield Name(member.spelling, C_HEADER, forms_of(member, member.spelling))


def read_library() -> list[Name]:
    unit = Index.create().parse("all.cpp", FLAGS, [("all.cpp", SOURCE)], TranslationUnit.PARSE_SKIP_FUNCTION_BODIES)
    if errors := [str(found) for found in unit.diagnostics if found.severity >= found.Error]:
        sys.exit("\n".join(errors))
    tops = list(unit.cursor.get_children())
    names = [name for top in tops if top.spelling == "posta" for name in public_names(top, "")]
    return names + [name for top in tops if top.kind == CursorKind.LINKAGE_SPEC for name in c_names(top)]


def undocumented(names: list[Name]) -> Iterator[str]:
    pages = (page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    code = (span for page in pages for span in re.findall(r"```.*?```|`[^`]*`", page, re.DOTALL))
    documented = set(re.findall(r"\w+", " ".join(code)))
    for name in names:
        # The C header is its own manual.
        if name.forms and name.header != C_HEADER and name.word.isidentifier() and name.word not in documented:
            yield f"{name.header}: the docs do not mention {name.word}"


@cache
def reached_from(header: str) -> frozenset[str]:
    included = re.findall(r'#include "(posta/.*?)"', (INCLUDE / header).read_text())
    return frozenset([header]).union(*map(reached_from, included))


def broken_promises(names: list[Name]) -> Iterator[str]:
    headers_of = defaultdict(set)
    for name in names:
        for form in name.forms:
            headers_of[form].add(name.header)
    fields = [form for name in names for form in name.forms if ": " in form]
    last_field: dict[str, int] = {}
    paths = [""]
    for line in (Path(__file__).parent / "names.txt").read_text().splitlines():
        form = line.strip()
        if line.startswith("#"):
            continue
        if not line.startswith(" "):
            paths = line.split()
        elif lacking := [path for path in paths if not headers_of[form] & reached_from(path)]:
            yield f"{lacking[0]}: a release had {form}, which is gone or changed"
        elif form in fields:
            # Initialisers name fields in order.
            owner = form.partition(": ")[0].rpartition("::")[0]
            if fields.index(form) < last_field.get(owner, 0):
                yield f"{paths[0]}: {form} has changed its place"
            last_field[owner] = fields.index(form)


def print_list(names: list[Name]) -> None:
    for header in sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.h*")):
        forms = [form for name in names if name.header == header for form in name.forms[:1] + name.forms[-1:]]
        if not forms and header.count("/") > 1:
            continue
        print(header, *[umbrella for umbrella in UMBRELLAS if forms and header in reached_from(umbrella)][:1])
        for form in dict.fromkeys(forms):
            print(" ", form)


def main() -> None:
    names = read_library()
    if sys.argv[1:] == ["--print"]:
        print_list(names)
    elif faults := [*undocumented(names), *broken_promises(names)]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
