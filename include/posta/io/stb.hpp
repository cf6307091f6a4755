#include "posta/imaging/stb.hpp"  // This path is from release 1.0.
