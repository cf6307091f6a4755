// Fits the Boston table, saves the model, and predicts with it as a simulator would.
//   cc from_c.c -lposta && ./a.out

#include <posta/c/posta.h>
#include <stdio.h>

static int failed(void) {
  fprintf(stderr, "%s\n", posta_last_error());
  return 1;
}

int main(int argc, char** argv) {
  posta_table* table = NULL;
  posta_model* model = NULL;
  if (posta_read_table(argc > 1 ? argv[1] : "data/boston.csv", &table) ||
      posta_fit_table(table, "target=medv effort=low", NULL, NULL, &model) ||
      posta_save(model, "from_c.safetensors"))
    return failed();

  // Its first house, which sold for 24.
  const double house[] = {0.00632, 18, 2.31, 0, 0.538, 6.575, 65.2, 4.09, 1, 296, 15.3, 396.9, 4.98};
  double mean = 0;
  double sigma = 0;
  if (posta_predict(model, house, 1, 13, &mean, &sigma, 1)) return failed();
  printf("%g +- %g, computed with %s\n", mean, sigma, posta_instruction_set());

  const int64_t shape[] = {1, 13};
  posta_prediction* prediction = NULL;
  double lower = 0;
  double upper = 0;
  if (posta_predict_array(model, house, 2, shape, &prediction) ||
      posta_interval(prediction, 0.9, &lower, &upper, 1))
    return failed();
  printf("90%% interval: %g to %g\n", lower, upper);

  posta_free(prediction);
  posta_free(model);
  posta_free(table);
  return 0;
}
