#include "posta/chemistry/xyz_text.hpp"  // This path is from release 1.0.
