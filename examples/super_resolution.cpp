// Enlarges photographs four times with a residual network, with a sigma for each pixel and colour.
#include <posta/images.hpp>

#include "../tools/tasks/image_task.hpp"
#include "../tools/tasks/photos.hpp"

namespace {

task::Figures beside_bicubic(const posta::Sample& sample, const posta::Prediction& prediction) {
  using task::photos::benchmark_luma;
  const auto truth = benchmark_luma(sample.target);
  const auto ours = benchmark_luma(prediction.mean);
  const auto bicubic =
      benchmark_luma(posta::resize_bicubic(sample.input, sample.target.shape(0), sample.target.shape(1)));
  return {{"psnr", psnr(ours, truth, 255)},
          {"ssim", ssim(ours, truth, 255)},
          {"psnr_bicubic", psnr(bicubic, truth, 255)},
          {"ssim_bicubic", ssim(bicubic, truth, 255)}};
}

template <class T>
posta::Model<T> train(const task::Program& program, const posta::Splits<posta::DownscaledImages>& photos) {
  const posta::Index count = task::patch_count(photos.train, 24, program.by_preset(600, 6000, 6000));
  const posta::Patches patches(photos.train, {.size = 24,
                                              .count = program.rows_per_epoch(count),
                                              .flip_horizontally = true,
                                              .flip_vertically = true,
                                              .transpose = true,
                                              .augment = task::shuffle_colours});
  task::warn_of_skipped(patches);
  const posta::Upscaler network{.channels = program.by_preset(32, 48, 64),
                                .blocks = program.by_preset(4, 10, 16),
                                .attention = program.by_preset(true, true, false),
                                .self_ensemble = program.by_preset(false, true, false)};
  const posta::FitOptions options{.epochs = program.by_preset(30, 33, 600),
                                  .batch_size = 12,
                                  .lr = 0.002,
                                  .warmup_steps = 200,
                                  .momentum = 0.95,
                                  .beta2 = 0.95,
                                  .weight_decay = program.by_preset(0.01, 0.1, 0.0),
                                  // The likelihood of six images is too noisy to choose an epoch by.
                                  .keep_best = false};
  return program.fit<T>(network, patches, photos.validation, options,
                        {.flip_horizontally = true, .flip_vertically = true});
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program(
      "super_resolution",
      "Enlarges photographs four times, with a sigma for each pixel and colour. --data takes DIV2K's\n"
      "folder or any folder of PNG, JPEG and TIFF files.",
      "an image to enlarge");

  return program.run(argc, argv, [&]<class T>() {
    const task::Options& flags = program.options();
    const auto saved = [&] { return program.saved_model<T, posta::Upscaler>(); };
    if (!flags.predict.empty()) {
      const posta::Tensor<float> photo = task::read_photo(flags.predict);
      return task::write_prediction(program, saved(), photo, 128, task::bits_for(flags.predict),
                                    flags.predict);
    }
    const task::ImageTest scoring{.measure = beside_bicubic};
    if (!flags.model.empty() && !flags.test.empty())
      return task::report(program, saved(), task::photos::load(task::photos::find_tests(flags.test), false),
                          scoring);
    const auto photos = task::read_photo_splits(flags.data.empty() ? task::bundled("photos") : flags.data,
                                                flags.test, flags.seed, program.keeps_repeats_together());
    task::report(program, flags.model.empty() ? train<T>(program, photos) : saved(), photos.test, scoring);
  });
}
