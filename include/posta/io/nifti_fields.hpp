#include "posta/imaging/nifti_fields.hpp"  // This path is from release 1.0.
