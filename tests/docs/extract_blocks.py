"""Writes the C++ blocks of the docs as one file of tests. Arguments: that file, then the pages.

A page is a test case in which each block sees the names of those before it, and those of context.hpp. A whole program
is called instead, and a block that opens a namespace is only compiled.
"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile(r"^#include.*$", re.MULTILINE)


def translate(page: Path, number: int) -> str:
    text = page.read_text()
    outside: list[str] = []
    inside: list[str] = []
    for block in re.finditer(r"```cpp\n(.*?)```", text, re.DOTALL):
        line = text.count("\n", 0, block.start(1)) + 1
        code = f'\n#line {line} "{page}"\n{INCLUDE.sub("", block[1])}'
        outside += INCLUDE.findall(block[1])
        if "int main()" in code:
            name = f"program_{number}_{line}"
            outside.append(code.replace("int main()", f"void {name}()"))
            inside.append(f"{{ {name}();")
        elif block[1].startswith("namespace"):
            outside.append(code)
        else:
            inside.append("{" + code)
    if inside:
        body = "\n".join(inside) + "}" * len(inside)
        outside.append(f'TEST_CASE_FIXTURE(test::DocContext, "{page.name}") {{\nconst auto page = [&] {{ {body} }};')
        outside.append("CHECK_NOTHROW(page());\n}")
    return "\n".join(outside) + "\n"


if __name__ == "__main__":
    target, *pages = map(Path, sys.argv[1:])
    target.write_text('#include "docs/context.hpp"\n' + "".join(map(translate, pages, range(len(pages)))))
