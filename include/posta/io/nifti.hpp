#include "posta/imaging/nifti.hpp"  // This path is from release 1.0.
