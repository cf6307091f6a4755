"""Copies scikit-image's CC0 and public-domain photographs to data/photos.

Usage: make_photos.py FOLDER, where FOLDER is skimage/data in Debian's python3-skimage.
"""

import shutil
import sys
from pathlib import Path

DESTINATION = Path(__file__).parents[2] / "data/photos"
PHOTOS = "astronaut.png brick.png camera.png chelsea.png coffee.png grass.png gravel.png rocket.jpg"


def main(source: Path) -> None:
    DESTINATION.mkdir(parents=True, exist_ok=True)
    for name in PHOTOS.split():
        shutil.copyfile(source / name, DESTINATION / name)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
