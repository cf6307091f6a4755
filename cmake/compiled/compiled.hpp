#pragma once

// The precompiled header of posta::compiled. It declares the templates that the library has compiled, so that
// a program does not compile them again. The library's sources use the same lists to define them.
//
// Members of a listed class need [[gnu::noinline]], or the compiler makes them again in order to inline them.
// POSTA_COMPILED_ONCE makes an internal function a template, so that it can be listed.

#include <posta/posta.hpp>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords, types and names

#define POSTA_UNARY(PREFIX, T, NAME) PREFIX Tensor<T> NAME(const Tensor<T>&);
#define POSTA_BINARY(PREFIX, T, NAME) PREFIX Tensor<T> NAME(const Tensor<T>&, const Tensor<T>&);
#define POSTA_REDUCTION(PREFIX, T, NAME) PREFIX Tensor<T> NAME(const Tensor<T>&, const Axes&, bool);

// clang-format off
#define POSTA_OPS(PREFIX, T)                                                                                 \
  namespace posta {                                                                                          \
  POSTA_UNARY(PREFIX, T, exp) POSTA_UNARY(PREFIX, T, log) POSTA_UNARY(PREFIX, T, sqrt)                       \
  POSTA_UNARY(PREFIX, T, square) POSTA_UNARY(PREFIX, T, abs) POSTA_UNARY(PREFIX, T, tanh)                    \
  POSTA_UNARY(PREFIX, T, sigmoid) POSTA_UNARY(PREFIX, T, softplus) POSTA_UNARY(PREFIX, T, relu)              \
  POSTA_BINARY(PREFIX, T, operator+) POSTA_BINARY(PREFIX, T, operator-) POSTA_BINARY(PREFIX, T, operator*)   \
  POSTA_BINARY(PREFIX, T, operator/) POSTA_BINARY(PREFIX, T, operator<) POSTA_BINARY(PREFIX, T, operator<=)  \
  POSTA_REDUCTION(PREFIX, T, sum) POSTA_REDUCTION(PREFIX, T, mean) POSTA_REDUCTION(PREFIX, T, amax)          \
  PREFIX Tensor<T> where(const Tensor<T>&, const Tensor<T>&, const Tensor<T>&);                              \
  PREFIX Tensor<T> activate(const Tensor<T>&, Activation);                                                   \
  PREFIX Tensor<T> linear(const Tensor<T>&, const Tensor<T>&, const Tensor<T>&, const Fusion<T>&);           \
  PREFIX Tensor<T> reshape(const Tensor<T>&, const Shape&);                                                  \
  PREFIX Tensor<T> broadcast_to(const Tensor<T>&, const Shape&);                                             \
  PREFIX Tensor<T> slice(const Tensor<T>&, int, Index, Index);                                               \
  PREFIX Tensor<T> index_select(const Tensor<T>&, int, const Tensor<Index>&);                                \
  PREFIX std::vector<Tensor<T>> grad(const Tensor<T>&, const std::vector<Tensor<T>>&);                       \
  PREFIX Gaussian<T> to_gaussian(const Tensor<T>&, double);                                                  \
  PREFIX class Tensor<T>;                                                                                    \
  PREFIX class Module<T>;                                                                                    \
  PREFIX class Linear<T>;                                                                                    \
  PREFIX class Dropout<T>;                                                                                   \
  PREFIX class Sequential<T>;                                                                                \
  PREFIX class GaussianHead<T>;                                                                              \
  PREFIX class Optimizer<T>;                                                                                 \
  PREFIX class Adam<T>;                                                                                      \
  PREFIX class Sgd<T>;                                                                                       \
  PREFIX class Soap<T>;                                                                                      \
  PREFIX class Muon<T>;                                                                                      \
  PREFIX class WeightAverage<T>;                                                                             \
  namespace detail {                                                                                         \
  PREFIX class MatrixOptimizer<T>;                                                                           \
  PREFIX class BackwardPass<T>;                                                                              \
  PREFIX class AffineLayer<T>;                                                                               \
  PREFIX class FlatNetwork<T>;                                                                               \
  PREFIX std::shared_ptr<T> allocate<T>(Index, Device);                                                      \
  PREFIX Tensor<T> permute_axes(const Tensor<T>&, Scratch<int>);                                             \
  PREFIX Tensor<T> concatenated(std::span<const Tensor<T>>, int);                                            \
  PREFIX Tensor<T> gather_from(const Tensor<T>&, int, const Tensor<Index>&);                                 \
  PREFIX Tensor<T> annealed_loss(const Tensor<T>&, const Tensor<T>&, const Tensor<T>&, const Tensor<T>&,     \
                                 const Tensor<T>&, const LossOptions<T>&);                                   \
  PREFIX void launch(Device, const ForEach<Fill<T>>&);                                                       \
  PREFIX void launch(Device, const Copy<T>&);                                                                \
  PREFIX void launch(Device, const Gemm<T>&);                                                                \
  PREFIX void launch(Device, const Reduce<T, math::Add>&);                                                   \
  }                                                                                                          \
  }

#define POSTA_ARCHITECTURE(PREFIX, T, NAME)                                                                  \
  PREFIX Model<T> fit<T, NAME, T>(NAME, const Dataset&, const Dataset&, const FitOptions&, const Method<T>&); \
  PREFIX Model<T> load<T, NAME>(const detail::Path&, const detail::GivenMethod<T>&);                         \
  PREFIX decltype(NAME().build<T>({})) NAME::build<T>(NetworkSpec) const;

#define POSTA_TRAINING(PREFIX, T)                                                                            \
  namespace posta {                                                                                          \
  POSTA_ARCHITECTURE(PREFIX, T, Mlp)                                                                         \
  PREFIX class Model<T>;                                                                                     \
  PREFIX Method<T>::Method(const Annealing&);                                                                \
  namespace detail {                                                                                         \
  PREFIX Model<T> fit_new(FunctionRef<Settings(const Resumption&)>, const NetworkFactory<T>&,                \
                          const Dataset&, const Dataset&, const FitOptions&, Method<T>, const TrainerOptions&); \
  PREFIX Method<T> built_in_method<T>(const std::string&, const Settings&, const Settings*);                 \
  PREFIX Fitted<T> from_model_file(const SafeTensors&, const Settings&, const NetworkFactory<T>&,            \
                                   const Method<T>&);                                                        \
  PREFIX void predict_in_parts(const Fitted<T>&, const Tensor<double>&,                                      \
                               FunctionRef<void(Index, Index, Prediction&)>);                                \
  PREFIX SafeTensors to_model_file(const Fitted<T>&);                                                        \
  PREFIX class Trainer<T>;                                                                                   \
  PREFIX class NetworkLearner<T>;                                                                            \
  PREFIX class CustomLearner<T>;                                                                             \
  PREFIX class Members<T>;                                                                                   \
  }                                                                                                          \
  }
#define POSTA_NETWORKS(PREFIX, T)                                                                            \
  namespace posta {                                                                                          \
  POSTA_ARCHITECTURE(PREFIX, T, DilatedCnn) POSTA_ARCHITECTURE(PREFIX, T, MessagePassing)                    \
  POSTA_ARCHITECTURE(PREFIX, T, Upscaler) POSTA_ARCHITECTURE(PREFIX, T, UNet)                                \
  PREFIX Tensor<T> matmul(const Tensor<T>&, const Tensor<T>&);                                               \
  PREFIX Tensor<T> conv_transpose2d(const Tensor<T>&, const Tensor<T>&, const Tensor<T>&,                    \
                                    const ConvTranspose2dOptions&);                                          \
  PREFIX Tensor<T> max_pool2d(const Tensor<T>&, Sides, const PoolOptions&);                                  \
  PREFIX Tensor<T> propagate(const Tensor<T>&, const Tensor<T>&, const Graph&);                              \
  PREFIX Graph radius_graph(const Tensor<T>&, double, const Tensor<Index>&);                                 \
  namespace detail {                                                                                         \
  PREFIX Tensor<T> convolution(const char*, ConvGeometry, const Shape&, const Tensor<T>&, const Tensor<T>&,  \
                               const Tensor<T>&, const Fusion<T>&, Index);                                   \
  PREFIX Tensor<T> batch_norm(const Tensor<T>&, const Tensor<T>&, const Tensor<T>&,                          \
                              const RunningStatistics<T>&, bool);                                            \
  PREFIX Tensor<T> standardize(const char*, const Tensor<T>&, const Shape&, double);                         \
  PREFIX Tensor<T> mix(const char*, const Tensor<T>&, int, Mixing);                                          \
  PREFIX class DilatedNetwork<T>;                                                                            \
  PREFIX class MoleculeNetwork<T>;                                                                           \
  PREFIX class UpscalerNetwork<T>;                                                                           \
  PREFIX class UNetwork<T>;                                                                                  \
  }                                                                                                          \
  }

#define POSTA_TABLES(PREFIX, T)                                                                              \
  namespace posta {                                                                                          \
  PREFIX class TableModel<T>;                                                                                \
  PREFIX TableModel<T> load_table_model<T>(const detail::Path&, const detail::GivenMethod<T>&);              \
  namespace detail {                                                                                         \
  PREFIX TableModel<T> fit_table(const TrainingTable&, const TableFitOptions&, const Method<T>&);            \
  PREFIX TrainingTable::TrainingTable(const Table&, const TableFitOptions&);                                 \
  PREFIX Tensor<double> read_cells(const Schema&, const TableAccess&, std::vector<TableWarning>&);           \
  }                                                                                                          \
  }

// For the file that only precompiles this header.
#define POSTA_NOTHING(PREFIX, UNUSED)

// The functions marked POSTA_COMPILED_ONCE, which have no precision.
#define POSTA_COMMON(PREFIX, UNUSED)                                                                         \
  namespace posta {                                                                                          \
  PREFIX std::size_t Table::find(const std::string&) const;                                                  \
  PREFIX Table::Picked Table::find_all(const Columns&, const std::vector<std::string>&) const;               \
  PREFIX void Table::warn_of_odd_values(const Picked&, const Picked&) const;                                 \
  PREFIX Tensor<double> Table::values_of(const Picked&) const;                                               \
  PREFIX void MetricAccumulator::add_points(const Prediction&, const Values&, const Values&);                \
  PREFIX Metrics MetricAccumulator::summary() const;                                                         \
  PREFIX void SafeTensors::parse(std::string_view);                                                          \
  PREFIX std::string SafeTensors::serialize() const;                                                         \
  PREFIX std::string Plot::draw_all() const;                                                                 \
  PREFIX Plot& Plot::add(Kind, const Values&, const Values&, const Values&, const std::string&);             \
  namespace detail {                                                                                         \
  PREFIX std::string read_file(const Path&);                                                                 \
  PREFIX void write_file(const Path&, std::string_view);                                                     \
  PREFIX void read_chunks(const Path&, Index, const TableOptions&, FunctionRef<void(Table&)>);               \
  PREFIX Splits<std::vector<Index>> split_rows(Index, const SplitOptions&, const Dependence&);               \
  PREFIX Splits<std::vector<Index>> split_rows(const Dataset&, const SplitOptions&);                         \
  PREFIX std::vector<PlottedPoint> plotted_points(const Prediction&, const Values&, double, Index);          \
  PREFIX Prediction unwarped(const Prediction&, const std::vector<Warp>&);                                   \
  PREFIX SafeTensors open_model_file(const Path&, Ranks&);                                                   \
  PREFIX Resumption::Resumption(const FitOptions&, Ranks&);                                                  \
  PREFIX FitOptions Resumption::options() const;                                                             \
  PREFIX SplitOptions Resumption::hold_out(Index) const;                                                     \
  PREFIX std::shared_ptr<Index> allocate<Index>(Index, Device);                                              \
  }                                                                                                          \
  }
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

POSTA_COMMON(extern template, void)
POSTA_OPS(extern template, float)
POSTA_OPS(extern template, double)
POSTA_TRAINING(extern template, float)
POSTA_TRAINING(extern template, double)
POSTA_NETWORKS(extern template, float)
POSTA_NETWORKS(extern template, double)
POSTA_TABLES(extern template, float)
