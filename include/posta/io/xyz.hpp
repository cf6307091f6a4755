#include "posta/chemistry/xyz.hpp"  // This path is from release 1.0.
