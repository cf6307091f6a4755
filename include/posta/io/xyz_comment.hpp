#include "posta/chemistry/xyz_comment.hpp"  // This path is from release 1.0.
