// The C library's models and tables: making, opening, describing and saving them.

#include <pthread.h>

#include <chrono>
#include <iostream>
#include <posta/onnx.hpp>

#include "options.hpp"

namespace capi {
namespace {

std::atomic<posta::WarningHandler> callers_handler{nullptr};

void pass_on(const char* line) {
  const std::string plain = without_cpp_names(line);
  if (const posta::WarningHandler handler = callers_handler) return handler(plain.c_str());
  std::cerr << plain + '\n';
}

// OpenMP's threads do not survive a fork, and the child would wait for them for ever.
[[maybe_unused]] const int prepared_for_fork =
    pthread_atfork(nullptr, nullptr, [] { posta::set_num_threads(1); });

Names texts_of(const auto& numbers) {
  Names texts;
  for (const Index number : numbers) texts.push_back(std::to_string(number));
  return texts;
}

AnyModel load_any(const char* path) {
  const posta::SafeTensors file = posta::SafeTensors::load(path);
  const auto architecture = file.metadata.find("posta.architecture");
  if (architecture != file.metadata.end() && architecture->second == "equivariant")
    return posta::load_potential(path);
  if (file.metadata.contains("posta.table.targets")) return posta::load_table_model(path);
  const auto is_double = [&](const std::string& name) {
    return name.ends_with(".weight") && file.dtype(name) == "F64";
  };
  if (std::ranges::any_of(file.names(), is_double)) return posta::load<double>(path);
  return posta::load(path);
}

/// A call into Python takes longer than a step, so it is made only now and then.
std::function<void(double)> reporting_to(posta_progress progress, void* context) {
  using Clock = std::chrono::steady_clock;
  if (progress == nullptr) return {};
  return [=, due = Clock::now(), stopped = false](double share) mutable {
    if (!stopped && (Clock::now() >= due || share == 1)) {
      stopped = progress(share, context) != 0;
      due = Clock::now() + std::chrono::milliseconds(50);
    }
    if (stopped) throw Stopped();
  };
}

/// Receives the account of a table, and passes on its warnings before the training starts.
class Log : public std::stringbuf {
  int sync() override {
    std::istringstream lines(str());
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("warning: ")) pass_on(line.c_str());
      if (line.starts_with("  (left out for"))
        pass_on(("warning: " + line.substr(3, line.size() - 4)).c_str());
    }
    return 0;
  }
};

}  // namespace
}  // namespace capi

using namespace capi;

posta_model::posta_model(AnyModel made, const std::string& account)
    : any(std::make_shared<AnyModel>(std::move(made))) {
  const auto describe = [&](const char* kind, const std::string& method, const Names& inputs,
                            const Names& targets, const posta::Shape& input, const posta::Shape& target) {
    description = {{"kind", {kind}},
                   {"method", {method}},
                   {"input_names", inputs},
                   {"target_names", targets},
                   {"input_shape", texts_of(input)},
                   {"target_shape", texts_of(target)},
                   {"elements", {}},
                   {"account", {without_cpp_names(account)}}};
    columns = input.size();
    outputs = target.size();
  };
  std::visit(Cases{[&](const posta::TableModel<>& model) {
                     describe("table", model.method(), model.input_names(), model.target_names(),
                              {std::ssize(model.input_names())}, {std::ssize(model.target_names())});
                   },
                   [&](const posta::Potential<>& potential) {
                     describe("potential", potential.model().method(), {}, {}, {}, {});
                     description["elements"] = texts_of(potential.elements());
                   },
                   [&](const auto& model) {
                     describe("array", model.method(), model.input_names(), model.target_names(),
                              model.input_shape(), model.target_shape());
                   }},
             *any);
}

void posta_free(void* handle) { delete static_cast<Handle*>(handle); }

const char* posta_last_error() { return last_error.c_str(); }

int posta_set_num_threads(int64_t count) {
  return guarded(
      [&] { posta::set_num_threads(static_cast<int>(std::clamp<Index>(count, INT_MIN, INT_MAX))); });
}

int posta_set_warning_handler(void (*handler)(const char*)) {
  callers_handler = handler;
  posta::set_warning_handler(handler != nullptr ? pass_on : nullptr);
  return POSTA_OK;
}

int posta_load(const char* path, posta_model** model) {
  return guarded([&] { hand_over(model, "model", [&] { return load_any(given(path, "path")); }); },
                 POSTA_FILE_ERROR);
}

int posta_save(const posta_model* model, const char* path) {
  const auto save = [&](const auto& any) { any.save(given(path, "path")); };
  return guarded([&] { std::visit(save, *opened(model, "model").any); }, POSTA_FILE_ERROR);
}

int posta_export_onnx(const posta_model* model, const char* path, double level) {
  const posta::OnnxOptions options{level == 0 ? std::nullopt : std::optional(level)};
  const Cases write{
      [&](const posta::Potential<>& potential) { export_onnx(potential.model(), given(path, "path")); },
      [&](const auto& any) { export_onnx(any, given(path, "path"), options); }};
  return guarded([&] { std::visit(write, *opened(model, "model").any); }, POSTA_FILE_ERROR);
}

int posta_sizes(const posta_model* model, int64_t* columns, int64_t* outputs) {
  return guarded([&] {
    *given(columns, "columns") = opened(model, "model").columns;
    *given(outputs, "outputs") = model->outputs;
  });
}

int posta_describe(const posta_model* model, const char* key, int64_t item, const char** text) {
  return guarded([&] {
    const auto found = opened(model, "model").description.find(given(key, "key"));
    if (found == model->description.end()) throw posta::Error(std::string("a model has no '") + key + '\'');
    *given(text, "text") =
        item >= 0 && item < std::ssize(found->second) ? found->second[item].c_str() : nullptr;
  });
}

int posta_read_table(const char* path, posta_table** table) {
  const auto read = [&] { return std::optional(posta::read_table(given(path, "path"))); };
  return guarded([&] { hand_over(table, "table", read); }, POSTA_FILE_ERROR);
}

int posta_new_table(posta_table** table) {
  return guarded([&] { hand_over(table, "table", [] { return std::nullopt; }); });
}

namespace {

void add_column(posta_table* table, const char* name, auto cells) {
  if (opened(table, "table").read) throw posta::Error("columns can be added only to a new table");
  table->columns.push_back({name != nullptr ? name : "", std::move(cells)});
}

}  // namespace

int posta_add_numbers(posta_table* table, const char* name, const double* cells, int64_t rows) {
  return guarded([&] {
    const auto numbers = given(cells, {rows}, "cells");
    add_column(table, name, std::vector(numbers.begin(), numbers.end()));
  });
}

int posta_add_text(posta_table* table, const char* name, const char* const* cells, int64_t rows) {
  return guarded([&] {
    Names texts;
    for (const char* cell : given(cells, {rows}, "cells")) texts.emplace_back(cell != nullptr ? cell : "");
    add_column(table, name, std::move(texts));
  });
}

int posta_fit(const double* inputs, int64_t rows, int64_t columns, const double* targets, int64_t outputs,
              const char* options, posta_progress progress, void* context, posta_model** model) {
  const auto fit = [&] {
    Options text(options);
    posta::Mlp network;
    posta::FitOptions own{.on_progress = reporting_to(progress, context)};
    text.read("hidden", network.hidden);
    text.read("epochs", own.epochs);
    text.read("batch_size", own.batch_size);
    text.read("lr", own.lr);
    text.read("weight_decay", own.weight_decay);
    text.read("validation", own.validation);
    text.read("members", own.members);
    text.read("seed", own.seed);
    text.read("novelty", own.novelty);
    const posta::Method<float> method = text.method();
    text.refuse_others();
    return posta::fit(network, borrowed(inputs, {rows, columns}, "inputs"),
                      borrowed(targets, {rows, outputs}, "targets"), own, method);
  };
  return guarded([&] { hand_over(model, "model", fit); });
}

int posta_fit_table(const posta_table* table, const char* options, posta_progress progress, void* context,
                    posta_model** model) {
  const auto fit = [&] {
    Options text(options);
    Log account;
    std::ostream log(&account);
    posta::TableFitOptions own{.log = &log, .on_progress = reporting_to(progress, context)};
    text.read("target", own.targets);
    text.read("ignore", own.ignore);
    text.read("categorical", own.categorical);
    text.read("numeric", own.numeric);
    text.read("literal", own.literal);
    text.read("group", own.group);
    text.read("time", own.time);
    text.read("weight", own.weight);
    text.read("effort", own.effort);
    text.read("members", own.members);
    text.read("steps", own.steps);
    text.read("seed", own.seed);
    text.read("conformal", own.conformal);
    text.read("level", own.level);
    text.read("novelty", own.novelty);
    const posta::Method<float> method = text.method();
    text.refuse_others();
    auto fitted =
        opened(table, "table").use([&](const posta::Table& rows) { return fit_table(rows, own, method); });
    return posta_model(std::move(fitted), account.str());
  };
  return guarded([&] { hand_over(model, "model", fit); });
}
