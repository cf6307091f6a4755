#include "posta/imaging/nifti_header.hpp"  // This path is from release 1.0.
