#include "posta/chemistry/molecule.hpp"  // This path is from release 1.0.
