// It is also built alone, with ThreadSanitizer.

#include <array>
#include <thread>

#include "support/checks.hpp"
#include "support/saved_models.hpp"

TEST_CASE("four threads on a const model of any architecture or method get the serial results") {
  for (const test::SavedModel& saved : test::saved_models()) {
    CAPTURE(saved.name);
    const auto ask = [&] {
      const auto [mean, sigma] = saved.model.predict(saved.inputs);
      std::vector parts{test::to_vector(mean), test::to_vector(sigma)};
      if (saved.model.method() == "posta")
        parts.push_back(test::to_vector(saved.model.input_gradients(saved.inputs).mean));
      return parts;
    };
    // The threads come first, so that they also meet whatever is made on first use.
    std::array<decltype(ask()), 4> answers;
    std::array<std::thread, 4> threads;
    for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = std::thread([&, i] { answers[i] = ask(); });
    for (std::thread& thread : threads) thread.join();
    const auto serial = ask();
    for (const auto& answer : answers) CHECK(answer == serial);
  }
}
