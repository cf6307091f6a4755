#include "posta/imaging/volume.hpp"  // This path is from release 1.0.
