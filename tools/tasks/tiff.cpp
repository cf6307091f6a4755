// Linked into a program, this lets it read TIFF files.

#include <posta/imaging/tiff.hpp>
