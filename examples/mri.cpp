// Predicts a T2-weighted MRI scan from a T1-weighted one with a U-Net, or any target image from its input.
#include <posta/images.hpp>

#include "../tools/tasks/image_task.hpp"
#include "../tools/tasks/mri/apply.hpp"
#include "../tools/tasks/mri/patches.hpp"

namespace {

template <class T>
posta::Model<T> train(const task::Program& program, const task::Scans& scans, bool any_way_up) {
  posta::PatchOptions cuts = task::patch_options(scans, program.by_preset(160, 800, 800), any_way_up);
  cuts.count = program.rows_per_epoch(cuts.count);
  const posta::Patches patches(*scans.train, cuts);
  task::warn_of_skipped(patches);
  const posta::UNet network{.channels = program.by_preset<std::vector<posta::Index>>(
                                {16, 32, 48}, {24, 48, 64, 64}, {32, 64, 128, 256}),
                            .dropout = program.by_preset(0.0, 0.02, 0.0),
                            .mirror = task::mirror_of(cuts)};
  const posta::FitOptions options{.epochs = program.by_preset(40, 60, 1000),
                                  .batch_size = 8,
                                  .lr = 0.006,
                                  .warmup_steps = 50,
                                  .momentum = 0.95,
                                  .beta2 = 0.95,
                                  .weight_decay = 0.1};
  auto model = program.fit<T>(network, patches, task::validation_sample(*scans.validation), options);
  task::note_data(model, scans);
  return model;
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program(
      "mri",
      "Predicts T2 from T1, with a sigma for each voxel. --data takes a folder of NIfTI volumes as IXI's\n"
      "are, one with slices in T1/ and T2/, or one with any images in input/ and target/.",
      "a T1 volume or an input image");
  double noise = 0;
  posta::Index slices = 0;
  bool any_way_up = false;
  program.flags().toggle("--any-way-up", "flip and turn training patches in all eight ways", any_way_up);
  program.flags().value("--noise", "SHARE", "Rician noise on the test inputs, as a share of their range",
                        cli::number(noise, 0.0, 1.0));
  program.flags().value("--slices", "N", "the most to keep of a subject (default: 12,000 in all)",
                        cli::number<posta::Index>(slices, 1, 1'000'000));

  return program.run(argc, argv, [&]<class T>() {
    const task::Options& flags = program.options();
    const auto saved = [&] { return program.saved_model<T, posta::UNet>(); };
    if (!flags.predict.empty()) return task::translate_file(program, saved(), noise);
    const std::string data = flags.data.empty() ? task::bundled("mri") : flags.data;
    const bool only_tests = !flags.model.empty() && !flags.test.empty();
    const task::Scans scans = task::read_scans(only_tests ? "" : data, flags.test, flags.seed, slices,
                                               program.keeps_repeats_together());
    const posta::Model<T> model = flags.model.empty() ? train<T>(program, scans, any_way_up) : saved();
    task::require_same_scaling(model, scans);
    task::report(program, model, *scans.test, task::scan_test(scans, noise));
  });
}
