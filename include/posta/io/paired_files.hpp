#include "posta/imaging/paired_files.hpp"  // This path is from release 1.0.
