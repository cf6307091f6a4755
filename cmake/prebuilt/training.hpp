#pragma once

// Templates that most programs and tests use, compiled once for all of them. The build puts this before their
// first line. It changes nothing but the time to compile.

#include <posta/posta.hpp>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and types
#define POSTA_TRAINING_TEMPLATES(PREFIX, T)                                                          \
  namespace posta {                                                                                  \
  PREFIX Method<T> method_named<T>(const std::string&, const std::map<std::string, std::string>&);   \
  PREFIX Tensor<T> linear(const Tensor<T>&, const Tensor<T>&, const Tensor<T>&, const Fusion<T>&);   \
  PREFIX Tensor<T> permute(const Tensor<T>&, std::vector<int>);                                      \
  PREFIX Tensor<T> slice(const Tensor<T>&, int, Index, Index);                                       \
  PREFIX Tensor<T> concat(const std::vector<Tensor<T>>&, int);                                       \
  namespace detail {                                                                                 \
  PREFIX Model<T> fit_new(const Settings&, const NetworkFactory<T>&, const Dataset&, const Dataset&, \
                          const FitOptions&, const Method<T>&);                                      \
  PREFIX Fitted<T> from_model_file(const SafeTensors&, const Settings&, const NetworkFactory<T>&,    \
                                   const Method<T>&);                                                \
  PREFIX SafeTensors to_model_file(const Fitted<T>&);                                                \
  PREFIX class NetworkLearner<T>;                                                                    \
  PREFIX class Members<T>;                                                                           \
  PREFIX class FlatNetwork<T>;                                                                       \
  PREFIX void cpu::run(const Gemm<T>&);                                                              \
  PREFIX void cpu::run(const LinearBackwardWeight<T>&);                                              \
  }                                                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

POSTA_TRAINING_TEMPLATES(extern template, float)
POSTA_TRAINING_TEMPLATES(extern template, double)
