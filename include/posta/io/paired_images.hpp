#include "posta/imaging/paired_images.hpp"  // This path is from release 1.0.
