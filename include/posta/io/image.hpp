#include "posta/imaging/image.hpp"  // This path is from release 1.0.
