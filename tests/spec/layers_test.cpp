#include <fstream>
#include <map>
#include <set>

#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

/// Calls `check(file, header)` for each #include of a layer, the header with its quote or bracket.
void each_include(const std::string& layer, const std::function<void(const std::string&, const std::string&)>& check) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source_folder() / layer)) {
    std::ifstream file(entry.path());
    for (std::string line; entry.is_regular_file() && std::getline(file, line);) {
      if (!line.starts_with("#include ")) continue;
      check(entry.path().lexically_relative(source_folder()), line.substr(9));
      ++count;
    }
  }
  EXPECT_GT(count, 0) << layer;
}

TEST(Layers, IncludeOnlyWhatIsBelowThem) {
  const std::map<std::string, std::set<std::string>> below = {
      {"spec", {}},
      {"firmware", {"spec"}},
      {"sim", {"spec"}},
      {"driver", {"spec"}},
      {"runtime", {"spec", "driver"}},
      {"compiler", {"spec", "runtime"}},
      {"tools/cli", {"spec", "runtime", "compiler", "tools"}},
      {"cosim", {"spec", "sim", "driver"}},
      {"tools/bench", {"spec", "runtime", "compiler", "tools"}},
      {"tools/report", {"spec", "tools"}},
      {"tools/conformance", {"spec", "firmware", "driver", "runtime", "cosim", "tools"}},
      {"tools/replay", {"spec", "sim", "tools"}},
      {"tools/sweep", {"spec", "runtime", "compiler", "tools"}},
  };
  for (const auto& layer : below) {
    each_include(layer.first, [&](const std::string& file, const std::string& header) {
      const std::string folder = header.substr(1, header.find('/') - 1);
      if (header[0] != '"' || header.ends_with("_generated.h\"")) return;
      EXPECT_TRUE(folder == layer.first || layer.second.contains(folder)) << file << " includes " << header;
    });
  }
}

TEST(Layers, KeepLibrariesWhereTheyBelong) {
  const std::map<std::string, std::vector<std::string>> barred = {
      {"<systemc", {"spec", "driver", "runtime", "compiler", "tools/cli", "sim/core", "sim/units", "sim/rtl"}},
      {"<tlm", {"spec", "driver", "runtime", "compiler", "tools/cli", "sim/core", "sim/units", "sim/rtl"}},
      {"tbb/", {"spec", "driver", "runtime"}},
      {"<onnx", {"runtime", "compiler/graph", "compiler/lower", "tools/cli"}},
  };
  for (const auto& library : barred) {
    for (const std::string& layer : library.second) {
      each_include(layer, [&](const std::string& file, const std::string& header) {
        EXPECT_EQ(header.find(library.first), std::string::npos) << file;
      });
    }
  }
}

TEST(Layers, TheDriverIsFreestanding) {
  const std::set<std::string> allowed = {"<array>", "<cstddef>", "<cstdint>", "<initializer_list>", "<span>"};
  each_include("driver", [&](const std::string& file, const std::string& header) {
    EXPECT_TRUE(header[0] == '"' || allowed.contains(header) || file.starts_with("driver/vfio_user"))
        << file << " includes " << header;
  });
}

}  // namespace
}  // namespace ipusim::test
