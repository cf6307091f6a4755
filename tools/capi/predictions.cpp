// The C library's predictions.

#include "handles.hpp"

namespace capi {
namespace {

[[noreturn]] void refuse_potential() {
  throw posta::Error("this model is a potential, which takes atoms through posta_predict_structure");
}

posta::Prediction predict_rows(const posta::TableModel<>& model, const posta::Tensor<double>& rows) {
  return model.predict(posta::Table(rows, model.input_names()));
}

posta::Shape batch_of(Index rows, const posta::Shape& sample) { return posta::Shape{rows} + sample; }

void write(const posta::Tensor<double>& part, double* values, Index size, const char* name) {
  if (size != part.size())
    throw posta::ShapeError("the prediction has " + std::to_string(part.size()) + " values, and '" + name +
                            "' has room for " + std::to_string(size));
  std::ranges::copy(part.values(), given(values, {size}, name).begin());
}

const posta::Prediction& contents(const posta_prediction* prediction) {
  return opened(prediction, "prediction").prediction;
}

posta::Interval interval_of(const posta_prediction& made, double level) {
  const auto* table = std::get_if<posta::TableModel<>>(made.model.get());
  if (level == 0) level = table != nullptr ? table->level() : 0.95;
  return table != nullptr && table->is_conformal() ? table->conformal_interval(made.prediction, level)
                                                   : made.prediction.interval(level);
}

posta::Structure structure_of(std::span<const int64_t> elements, std::span<const double> positions,
                              const double* cell, const int64_t* periodic) {
  posta::Structure structure;
  for (std::size_t atom = 0; atom < elements.size(); ++atom) {
    structure.elements.push_back(static_cast<int>(std::clamp<Index>(elements[atom], INT_MIN, INT_MAX)));
    std::copy_n(&positions[3 * atom], 3, structure.positions.emplace_back().begin());
  }
  for (int axis = 0; axis < 3 && cell != nullptr; ++axis) {
    std::copy_n(cell + (3 * axis), 3, structure.cell.vectors[axis].begin());
    structure.cell.periodic[axis] = periodic == nullptr || periodic[axis] != 0;
  }
  return structure;
}

void write_vectors(std::span<const posta::Vector3> values, std::span<const posta::Vector3> sigmas,
                   double* both) {
  if (both == nullptr) return;
  for (const auto vectors : {values, sigmas}) {
    for (const posta::Vector3& vector : vectors) both = std::ranges::copy(vector, both).out;
  }
}

}  // namespace
}  // namespace capi

using namespace capi;

int posta_predict(const posta_model* model, const double* inputs, int64_t rows, int64_t columns, double* mean,
                  double* sigma, int64_t outputs) {
  const Cases predict{
      [](const posta::Potential<>& /*potential*/) { refuse_potential(); },
      [&](const posta::TableModel<>& table) {
        const Index size = std::ssize(given(mean, {rows, outputs}, "mean"));
        const posta::Prediction prediction = predict_rows(table, borrowed(inputs, {rows, columns}, "inputs"));
        write(prediction.mean, mean, size, "mean");
        write(prediction.sigma, sigma, size, "sigma");
      },
      [&](const auto& any) {
        const posta::Shape shape =
            columns == model->columns ? batch_of(rows, any.input_shape()) : posta::Shape{rows, columns};
        any.predict_into(borrowed(inputs, shape, "inputs"), given(mean, {rows, outputs}, "mean"),
                         given(sigma, {rows, outputs}, "sigma"));
      }};
  return guarded([&] { std::visit(predict, *opened(model, "model").any); });
}

int posta_predict_array(const posta_model* model, const double* inputs, int64_t rank, const int64_t* shape,
                        posta_prediction** prediction) {
  const auto make = [&] {
    posta::Shape extents;
    for (const Index extent : given(shape, {rank}, "shape")) extents.push_back(extent);
    const posta::Tensor<double> values = borrowed(inputs, extents, "inputs");
    const Cases predict{
        [](const posta::Potential<>& /*potential*/) -> posta::Prediction { refuse_potential(); },
        [&](const posta::TableModel<>& table) { return predict_rows(table, values); },
        [&](const auto& any) { return any.predict(values); }};
    const posta_model& by = opened(model, "model");
    return posta_prediction(by, std::visit(predict, *by.any));
  };
  return guarded([&] { hand_over(prediction, "prediction", make); });
}

int posta_predict_table(const posta_model* model, const posta_table* table, posta_prediction** prediction) {
  const auto make = [&](const posta::Table& rows) {
    const Cases predict{
        [](const posta::Potential<>& /*potential*/) -> posta::Prediction { refuse_potential(); },
        [&](const posta::TableModel<>& any) { return any.predict(rows); },
        [&](const auto& any) {
          return any.predict(rows.values(any.input_names().empty() ? rows.names() : any.input_names()));
        }};
    const posta_model& by = opened(model, "model");
    return posta_prediction(by, std::visit(predict, *by.any));
  };
  return guarded(
      [&] { hand_over(prediction, "prediction", [&] { return opened(table, "table").use(make); }); });
}

int posta_prediction_shape(const posta_prediction* prediction, int64_t* rank, int64_t* shape) {
  return guarded([&] {
    const posta::Shape& own = contents(prediction).mean.shape();
    *given(rank, "rank") = own.rank();
    std::ranges::copy(own, given(shape, "shape"));
  });
}

int posta_get(const posta_prediction* prediction, const char* part, double* values, int64_t size) {
  return guarded([&] {
    const posta::Prediction& all = contents(prediction);
    const std::string name = given(part, "part");
    const std::map<std::string, posta::Tensor<double>> parts{{"mean", all.mean},
                                                             {"sigma", all.sigma},
                                                             {"epistemic_sigma", all.epistemic_sigma},
                                                             {"novelty", all.novelty}};
    if (!parts.contains(name)) throw posta::Error("a prediction has no part '" + name + '\'');
    if (!parts.at(name).defined())
      throw posta::Error("this model gives no " + name +
                         "; it is from release 1.0, or was fitted with novelty off");
    write(parts.at(name), values, size, "values");
  });
}

int posta_interval(const posta_prediction* prediction, double level, double* lower, double* upper,
                   int64_t size) {
  return guarded([&] {
    const posta::Interval interval = interval_of(opened(prediction, "prediction"), level);
    write(interval.lower, lower, size, "lower");
    write(interval.upper, upper, size, "upper");
  });
}

int posta_quantile(const posta_prediction* prediction, double level, double* values, int64_t size) {
  return guarded([&] { write(contents(prediction).quantile(level), values, size, "values"); });
}

int posta_probability_above(const posta_prediction* prediction, double threshold, double* values,
                            int64_t size) {
  return guarded([&] { write(contents(prediction).probability_above(threshold), values, size, "values"); });
}

int posta_predict_structure(const posta_model* model, int64_t atoms, const int64_t* elements,
                            const double* positions, const double* cell, const int64_t* periodic,
                            double* energy, double* forces, double* stress, double* novelty) {
  return guarded([&] {
    const auto* potential = std::get_if<posta::Potential<>>(opened(model, "model").any.get());
    if (potential == nullptr) throw posta::Error("this model is not a potential");
    const posta::PotentialPrediction said = potential->predict(structure_of(
        given(elements, {atoms}, "elements"), given(positions, {atoms, 3}, "positions"), cell, periodic));
    if (energy != nullptr) std::ranges::copy(std::array{said.energy, said.energy_sigma}, energy);
    write_vectors(said.forces, said.forces_sigma, forces);
    write_vectors(said.stress, said.stress_sigma, stress);
    if (novelty != nullptr) *novelty = said.novelty;
  });
}
