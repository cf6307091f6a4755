#pragma once

// Interatomic potentials, and their files. It needs zlib; posta/potential/potential.hpp alone does not.

#include "posta/chemistry/extended_xyz.hpp"
#include "posta/posta.hpp"
#include "posta/potential/potential.hpp"
