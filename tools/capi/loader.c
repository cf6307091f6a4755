// libposta: opens the engine beside it that suits this processor, and passes every call on. An engine is all
// of posta for one instruction set. In one library, their inline functions would be mixed.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <posta/c/posta.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// clang-format off
#define FUNCTIONS(X)                                                                                         \
  X(posta_set_num_threads, (int64_t a), (a))                                                                 \
  X(posta_set_warning_handler, (void (*a)(const char*)), (a))                                                \
  X(posta_load, (const char* a, posta_model** b), (a, b))                                                    \
  X(posta_save, (const posta_model* a, const char* b), (a, b))                                               \
  X(posta_export_onnx, (const posta_model* a, const char* b, double c), (a, b, c))                           \
  X(posta_sizes, (const posta_model* a, int64_t* b, int64_t* c), (a, b, c))                                  \
  X(posta_describe, (const posta_model* a, const char* b, int64_t c, const char** d), (a, b, c, d))          \
  X(posta_read_table, (const char* a, posta_table** b), (a, b))                                              \
  X(posta_new_table, (posta_table** a), (a))                                                                 \
  X(posta_add_numbers, (posta_table* a, const char* b, const double* c, int64_t d), (a, b, c, d))            \
  X(posta_add_text, (posta_table* a, const char* b, const char* const* c, int64_t d), (a, b, c, d))          \
  X(posta_fit, (const double* a, int64_t b, int64_t c, const double* d, int64_t e, const char* f,            \
                posta_progress g, void* h, posta_model** i), (a, b, c, d, e, f, g, h, i))                    \
  X(posta_fit_table, (const posta_table* a, const char* b, posta_progress c, void* d, posta_model** e),      \
    (a, b, c, d, e))                                                                                         \
  X(posta_predict, (const posta_model* a, const double* b, int64_t c, int64_t d, double* e, double* f,       \
                    int64_t g), (a, b, c, d, e, f, g))                                                       \
  X(posta_predict_array, (const posta_model* a, const double* b, int64_t c, const int64_t* d,                \
                          posta_prediction** e), (a, b, c, d, e))                                            \
  X(posta_predict_table, (const posta_model* a, const posta_table* b, posta_prediction** c), (a, b, c))      \
  X(posta_prediction_shape, (const posta_prediction* a, int64_t* b, int64_t* c), (a, b, c))                  \
  X(posta_get, (const posta_prediction* a, const char* b, double* c, int64_t d), (a, b, c, d))               \
  X(posta_interval, (const posta_prediction* a, double b, double* c, double* d, int64_t e), (a, b, c, d, e)) \
  X(posta_quantile, (const posta_prediction* a, double b, double* c, int64_t d), (a, b, c, d))               \
  X(posta_probability_above, (const posta_prediction* a, double b, double* c, int64_t d), (a, b, c, d))      \
  X(posta_predict_structure, (const posta_model* a, int64_t b, const int64_t* c, const double* d,            \
                              const double* e, const int64_t* f, double* g, double* h, double* i, double* j), \
    (a, b, c, d, e, f, g, h, i, j))                                                                          \
  COMMAND(X)
// clang-format on

// The Python package's `posta` command is in the engines too.
#ifdef POSTA_WITH_COMMAND
#define COMMAND(X) X(posta_command, (int a, char** b), (a, b))
#else
#define COMMAND(X)
#endif

#define DECLARE(name, parameters, arguments) int(*name) parameters;
static struct {
  const char* instruction_set;
  void (*posta_free)(void*);
  const char* (*posta_last_error)(void);
  FUNCTIONS(DECLARE)
} engine;

/// Why there is no engine.
static char failure[PATH_MAX + 200];

static int runs_here(const char* set) {
#ifdef __x86_64__
  const int has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (strcmp(set, "avx2") == 0) return has_avx2;
  if (strcmp(set, "avx512") == 0)
    return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
#endif
  return set != NULL;
}

static void open_engine(const char* path, const char* set) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    snprintf(failure, sizeof failure, "libposta: %s", dlerror());
    return;
  }
#define FIND(name, ...) *(void**)&engine.name = dlsym(library, #name);
  FIND(posta_free, )
  FIND(posta_last_error, )
  FUNCTIONS(FIND)
  engine.instruction_set = set;
}

__attribute__((constructor)) static void choose_engine(void) {
  static const char* const best_first[] = {"native", "avx512", "avx2", "sse2", "generic", NULL};
  Dl_info self;
  char folder[PATH_MAX] = "./";
  if (dladdr(failure, &self) != 0 && realpath(self.dli_fname, folder) == NULL) strcpy(folder, "./");
  *strrchr(folder, '/') = '\0';
  const char* wanted = getenv("POSTA_ISA");
  if (wanted == NULL) wanted = "";
  snprintf(failure, sizeof failure, "libposta: %s has no engine%s%.20s that this processor can run", folder,
           *wanted ? " for POSTA_ISA=" : "", wanted);
#ifdef __x86_64__
  __builtin_cpu_init();
#endif
  for (const char* const* set = best_first; *set != NULL; ++set) {
    char path[PATH_MAX + 40];
    snprintf(path, sizeof path, "%s/posta-engine-%s.so", folder, *set);
    if ((*wanted && strcmp(wanted, *set) != 0) || !runs_here(*set) || access(path, F_OK) != 0) continue;
    open_engine(path, *set);
    return;
  }
}

#define FORWARD(name, parameters, arguments) \
  int name parameters { return engine.name != NULL ? engine.name arguments : POSTA_ERROR; }
FUNCTIONS(FORWARD)

void posta_free(void* handle) {
  if (engine.posta_free != NULL) engine.posta_free(handle);
}

const char* posta_last_error(void) {
  return engine.posta_last_error != NULL ? engine.posta_last_error() : failure;
}
const char* posta_version(void) { return POSTA_VERSION; }
const char* posta_instruction_set(void) { return engine.instruction_set; }
