#include "posta/imaging/volume_resample.hpp"  // This path is from release 1.0.
