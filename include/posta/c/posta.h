#ifndef POSTA_C_POSTA_H
#define POSTA_C_POSTA_H

// posta from C: link with -lposta. docs/c.md is its manual.
//
// A function that returns an int returns a posta_status. Arrays are the caller's, in row-major order, and
// text is UTF-8. Any number of threads may use one model or prediction at once.

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): C has its own ways

enum posta_status {
  POSTA_OK,
  POSTA_ERROR,
  POSTA_SHAPE_ERROR,
  POSTA_FILE_ERROR,
  POSTA_DATA_ERROR,
  POSTA_DIVERGENCE_ERROR,
  POSTA_MEMORY_ERROR,
  POSTA_STOPPED
};

typedef struct posta_model posta_model;
typedef struct posta_table posta_table;
typedef struct posta_prediction posta_prediction;

// NOLINTEND(readability-identifier-naming, performance-enum-size)

/// Frees any of the three, or does nothing for NULL.
void posta_free(void* handle);

/// The message of this thread's latest failure.
const char* posta_last_error(void);
const char* posta_version(void);
/// What the library chose for this processor, such as "avx2"; NULL if it could not start.
const char* posta_instruction_set(void);
/// 0 is every core.
int posta_set_num_threads(int64_t count);
/// Receives warnings, which otherwise go to standard error.
int posta_set_warning_handler(void (*handler)(const char* line));

// Models

int posta_load(const char* path, posta_model** model);
int posta_save(const posta_model* model, const char* path);
/// A level of 0 is the model's own.
int posta_export_onnx(const posta_model* model, const char* path, double level);
/// How many numbers a row of inputs has, and a row of outputs.
int posta_sizes(const posta_model* model, int64_t* columns, int64_t* outputs);
/// An item of a list such as "input_names", or NULL past its end. It lasts as long as the model.
int posta_describe(const posta_model* model, const char* key, int64_t item, const char** text);

// Tables

int posta_read_table(const char* path, posta_table** table);
int posta_new_table(posta_table** table);
/// They copy a column to a new table. NaN, NULL and "" are gaps.
int posta_add_numbers(posta_table* table, const char* name, const double* cells, int64_t rows);
int posta_add_text(posta_table* table, const char* name, const char* const* cells, int64_t rows);

// Fitting. Options are text, as in: target="sale price" effort=low. They and the progress may be NULL.

/// Told the share that is done, from any one thread at a time. Anything but 0 stops the fit.
typedef int (*posta_progress)(double share, void* context);

/// A perceptron, from inputs [rows, columns] to targets [rows, outputs].
int posta_fit(const double* inputs, int64_t rows, int64_t columns, const double* targets, int64_t outputs,
              const char* options, posta_progress progress, void* context, posta_model** model);
/// What the command `posta fit` does.
int posta_fit_table(const posta_table* table, const char* options, posta_progress progress, void* context,
                    posta_model** model);

// Predicting

/// From inputs [rows, columns] to a mean and a sigma [rows, outputs].
int posta_predict(const posta_model* model, const double* inputs, int64_t rows, int64_t columns, double* mean,
                  double* sigma, int64_t outputs);

/// Whole distributions, for inputs of any shape or for a table.
int posta_predict_array(const posta_model* model, const double* inputs, int64_t rank, const int64_t* shape,
                        posta_prediction** prediction);
int posta_predict_table(const posta_model* model, const posta_table* table, posta_prediction** prediction);

/// `shape` has room for six. Each array below has `size` numbers, the shape's product.
int posta_prediction_shape(const posta_prediction* prediction, int64_t* rank, int64_t* shape);
/// The part is "mean", "sigma", "epistemic_sigma" or "novelty".
int posta_get(const posta_prediction* prediction, const char* part, double* values, int64_t size);
/// A level of 0 is the model's own.
int posta_interval(const posta_prediction* prediction, double level, double* lower, double* upper,
                   int64_t size);
int posta_quantile(const posta_prediction* prediction, double level, double* values, int64_t size);
int posta_probability_above(const posta_prediction* prediction, double threshold, double* values,
                            int64_t size);

/// For a potential. It takes atomic numbers [atoms], positions [atoms, 3], and NULL or a cell's vectors
/// [3, 3] with whether each is periodic [3]. Each result may be NULL, and has values and then their sigmas:
/// energy [2], forces [2, atoms, 3] and stress [2, 3, 3].
int posta_predict_structure(const posta_model* model, int64_t atoms, const int64_t* elements,
                            const double* positions, const double* cell, const int64_t* periodic,
                            double* energy, double* forces, double* stress, double* novelty);

#ifdef __cplusplus
}
#endif

#endif
