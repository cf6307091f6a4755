"""The posta command."""

import ctypes
import os
import sys

from posta._library import call, library


def main() -> int:
    call("set_warning_handler", None)
    words = [os.fsencode(word) for word in sys.argv]
    return int(library.posta_command(len(words), (ctypes.c_char_p * (len(words) + 1))(*words)))


if __name__ == "__main__":
    sys.exit(main())
