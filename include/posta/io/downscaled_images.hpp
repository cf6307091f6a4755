#include "posta/imaging/downscaled_images.hpp"  // This path is from release 1.0.
