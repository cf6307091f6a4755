#include "posta/chemistry/elements.hpp"  // This path is from release 1.0.
