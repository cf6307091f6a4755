"""The system's Eigen as a package, so that the test needs no remote."""

from pathlib import Path

from conan import ConanFile
from conan.tools.files import copy


class Eigen(ConanFile):
    name = "eigen"
    version = "3.4.0"
    package_type = "header-library"

    def package(self) -> None:
        copy(self, "*", "/usr/include/eigen3", Path(self.package_folder, "include"))
