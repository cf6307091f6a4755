#include "posta/imaging/jpeg.hpp"  // This path is from release 1.0.
