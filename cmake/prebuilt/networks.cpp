#include "networks.hpp"

POSTA_NETWORK_TEMPLATES(template, POSTA_SCALAR)
