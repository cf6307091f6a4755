#include "posta/imaging/image_store.hpp"  // This path is from release 1.0.
