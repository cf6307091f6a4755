#include "training.hpp"

POSTA_TRAINING_TEMPLATES(template, POSTA_SCALAR)
