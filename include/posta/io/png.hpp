#include "posta/imaging/png.hpp"  // This path is from release 1.0.
