"""The header-only library, for Conan 2: conan create . -s compiler.cppstd=20"""

import re
from pathlib import Path

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy


class Posta(ConanFile):
    name = "posta"
    description = "Deep regression with calibrated uncertainty"
    license = "MIT"
    package_type = "header-library"
    settings = "os", "arch", "compiler", "build_type"
    exports_sources = "include/*", "LICENSE"
    no_copy_source = True
    test_package_folder = "tests/install/conan"

    def set_version(self) -> None:
        header = Path(self.recipe_folder, "include/posta/version.hpp").read_text()
        self.version = ".".join(re.findall(r"#define \w+ (\d+)", header))

    def requirements(self) -> None:
        self.requires("eigen/[>=3.4.0 <6]", transitive_headers=True)

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def package_id(self) -> None:
        self.info.clear()

    def package(self) -> None:
        copy(self, "include/*", self.source_folder, self.package_folder)
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))

    def package_info(self) -> None:
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
