#pragma once

// The same for the convolutions and the larger networks.

#include "training.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and types
#define POSTA_NETWORK_TEMPLATES(PREFIX, T)            \
  namespace posta::detail {                           \
  PREFIX class DilatedNetwork<T>;                     \
  PREFIX class MoleculeNetwork<T>;                    \
  PREFIX class UpscalerNetwork<T>;                    \
  PREFIX class UNetwork<T>;                           \
  PREFIX void cpu::run(const ConvForward<T>&);        \
  PREFIX void cpu::run(const ConvBackwardInput<T>&);  \
  PREFIX void cpu::run(const ConvBackwardWeight<T>&); \
  }
// NOLINTEND(bugprone-macro-parentheses)

POSTA_NETWORK_TEMPLATES(extern template, float)
POSTA_NETWORK_TEMPLATES(extern template, double)
