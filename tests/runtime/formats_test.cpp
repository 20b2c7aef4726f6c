#include "runtime/tensor/npy_file.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

TEST(Formats, AnExecutableOfVersionOneStillRuns) {
  const auto executable =
      std::make_shared<Executable>(load_executable(source_folder() / "tests/runtime/data/digits-version-1.ipux"));
  const auto first_of = [](const char* file, const Shape& shape) {
    const TensorType type{DataType::float32, shape};
    return HostTensor(type, load_npy(source_folder() / "examples/digits" / file).data().part(0, type.bytes()));
  };
  const auto result = ModelSession(executable, device_for(load_machine("small")))
                          .run({{"images", first_of("images.npy", {1, 1, 8, 8})}});
  EXPECT_TRUE(matches(result.outputs[0], first_of("scores.npy", {1, 10}), 1e-4));
}

}  // namespace

}  // namespace ipusim::test
