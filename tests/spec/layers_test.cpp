#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

namespace fs = std::filesystem;

struct Row {
  /// The files directly in this folder, without its subfolders.
  std::string folder;
  /// The other rows that those files may include, between spaces. "spec/*" stands for all the rows of that layer.
  std::string may_include;
};

/// From low to high. A row may name only earlier rows, so there can be no cycle.
const std::vector<Row> table = {
    {"support", ""},

    // These two headers are below the folders of their layer, unlike the files beside them.
    {"spec/units.hpp", ""},
    {"spec/formats.hpp", ""},
    {"spec/registers", ""},
    {"spec/isa", "spec/formats.hpp"},
    {"spec/machine", "support spec/units.hpp spec/formats.hpp spec/isa"},
    {"spec/vfio_user", "support"},
    {"spec", "support spec/units.hpp spec/formats.hpp spec/registers spec/isa spec/machine"},
    {"spec/costs", "support spec/units.hpp spec/isa spec/machine spec"},

    {"firmware", "spec/*"},
    {"firmware/library", "spec/* firmware"},
    {"firmware/board", "spec/*"},
    {"driver/linux", ""},
    {"driver", "support spec/* driver/linux"},

    {"sim/base", "support spec/*"},
    {"sim/blocks", "support spec/* sim/base"},
    {"sim/units", "support spec/* sim/base sim/blocks"},
    {"sim/core/architecture", "spec/* sim/base"},
    {"sim/core/translator", "support spec/* sim/base sim/core/architecture"},
    {"sim/core/supersteps", "support spec/* sim/base sim/blocks sim/units sim/core/architecture"},
    {"sim/core",
     "support spec/* sim/base sim/blocks sim/units sim/core/architecture sim/core/translator sim/core/supersteps"},
    {"sim/chip", "support spec/* sim/base sim/blocks sim/units sim/core"},
    {"sim/links", "support spec/* sim/base sim/blocks sim/chip"},
    {"sim/schedule", "support spec/* sim/base sim/blocks sim/chip sim/links"},
    {"sim/board", "support spec/* sim/base sim/blocks sim/core sim/chip sim/links sim/schedule"},
    {"sim/host_link", "support spec/* sim/base sim/blocks sim/chip sim/links sim/schedule sim/board"},
    {"sim/debug", "support spec/* sim/base sim/blocks sim/core/architecture sim/core"},
    // RTL comes after the models, so that none of them can include it. The two meet only in sim/blocks.
    {"sim/rtl", "support spec/* sim/base sim/blocks"},
    {"sim/rtl/verilated", "sim/rtl"},
    {"sim",
     "support spec/* sim/base sim/blocks sim/core sim/chip sim/links sim/schedule sim/board sim/host_link "
     "sim/debug sim/rtl"},
    {"sim/server",
     "support spec/* sim/base sim/blocks sim/core/architecture sim/core sim/chip sim/links sim/schedule sim/host_link "
     "sim/debug "
     "sim"},
    {"cosim", "support spec/* driver sim/base sim"},
    {"cosim/c", "support spec/* sim/core/translator sim/core"},

    {"runtime/installation", "support"},
    {"runtime/tensor", "support spec/*"},
    {"runtime/executable", "support spec/* runtime/tensor"},
    {"runtime/ranks/mpi", ""},
    {"runtime/ranks", "support spec/* runtime/installation runtime/ranks/mpi"},
    {"runtime/device", "support spec/* driver runtime/installation runtime/tensor runtime/executable runtime/ranks"},
    {"runtime/streams", "support spec/* driver runtime/tensor runtime/executable runtime/device"},
    {"runtime/remote", "support spec/* driver runtime/tensor runtime/executable runtime/device"},
    {"runtime",
     "support spec/* driver runtime/tensor runtime/executable runtime/ranks runtime/device runtime/streams "
     "runtime/remote"},
    {"runtime/feeds", "support spec/* runtime/tensor runtime/executable runtime/streams runtime"},
    {"runtime/profile", "support spec/* runtime/tensor runtime/executable runtime/ranks runtime/device runtime"},
    {"runtime/c", "support spec/* runtime/tensor runtime/executable runtime/device runtime/streams runtime"},

    {"compiler/threads", "support"},
    {"compiler/graph", "support spec/* runtime/tensor runtime/executable"},
    {"compiler/ops", "support spec/* runtime/tensor runtime/feeds compiler/graph"},
    {"compiler/gradient", "support spec/* compiler/graph compiler/ops"},
    {"compiler/training", "support spec/* compiler/graph compiler/ops compiler/gradient"},
    {"compiler/tile", "support spec/* runtime/tensor runtime/executable compiler/threads compiler/graph"},
    {"compiler/plan", "support spec/* runtime/tensor runtime/executable compiler/threads compiler/graph compiler/tile"},
    {"compiler/lower",
     "support spec/* runtime/tensor runtime/executable compiler/threads compiler/graph compiler/tile "
     "compiler/plan"},
    {"compiler/passes", "support spec/* runtime/tensor compiler/graph compiler/ops compiler/tile compiler/plan"},
    {"compiler/parallel", "support spec/* runtime/tensor runtime/executable compiler/graph compiler/ops"},
    {"compiler",
     "support spec/* runtime/tensor runtime/executable compiler/threads compiler/graph compiler/ops "
     "compiler/tile compiler/plan compiler/lower compiler/passes compiler/parallel"},
    {"compiler/inplace", "support spec/* compiler/graph compiler/ops compiler/gradient compiler"},
    {"compiler/tile_api",
     "support spec/* runtime/tensor runtime/executable compiler/graph compiler/ops compiler/tile "
     "compiler"},
    {"compiler/onnx", "support spec/* runtime/tensor runtime compiler/graph compiler/ops"},

    {"tools/outcome", "support spec/*"},
    {"tools/report", "support spec/*"},
    {"tools/generate", "support spec/*"},
    {"tools/bench", "support spec/* runtime/* compiler/* tools/generate"},
    {"tools/sweep", "support spec/* runtime/* compiler/* tools/report tools/generate"},
    {"tools/conformance", "support spec/* driver cosim runtime/* tools/outcome tools/report"},
    {"tools/conformance/tile", "spec/* firmware tools/conformance"},
    {"tools/replay", "support spec/* sim/base sim/blocks sim/units sim/core sim/chip sim/rtl tools/outcome"},
    {"tools/cli",
     "support spec/* runtime/* compiler/* tools/outcome tools/report tools/generate tools/bench tools/sweep"},

    {"python/bindings", "support spec/* driver runtime/* compiler/*"},
    {"benchmarks", "support spec/* runtime/* compiler/*"},
    {"benchmarks/tile", ""},
};

bool has_row(const std::string& place) { return std::ranges::find(table, place, &Row::folder) != table.end(); }

std::string layer_of(const std::string& path) { return path.substr(0, path.find('/')); }

std::string row_of(const std::string& file) { return has_row(file) ? file : fs::path(file).parent_path().string(); }

std::set<std::string> allowed_by(const Row& row) {
  std::set<std::string> allowed;
  std::istringstream words(row.may_include);
  for (std::string word; words >> word;) {
    if (!word.ends_with("/*")) allowed.insert(word);
    for (const Row& other : table) {
      if (layer_of(other.folder) + "/*" == word) allowed.insert(other.folder);
    }
  }
  return allowed;
}

/// The includes of each C and C++ file of the table's layers. A header keeps its quotes or brackets.
std::map<std::string, std::vector<std::string>> read_includes() {
  const std::set<fs::path> extensions = {".c", ".cpp", ".h", ".hpp"};
  std::set<std::string> layers;
  for (const Row& row : table) layers.insert(layer_of(row.folder));
  std::map<std::string, std::vector<std::string>> includes;
  for (const std::string& layer : layers) {
    for (const auto& entry : fs::recursive_directory_iterator(source_folder() / layer)) {
      if (!extensions.contains(entry.path().extension())) continue;
      std::vector<std::string>& headers = includes[entry.path().lexically_relative(source_folder())];
      std::ifstream file(entry.path());
      for (std::string line; std::getline(file, line);) {
        std::string directive, header;
        if (std::istringstream(line) >> directive >> header && directive == "#include") headers.push_back(header);
      }
    }
  }
  return includes;
}

bool is_within(const std::string& file, const std::vector<std::string>& places) {
  return std::ranges::any_of(places, [&](const std::string& place) { return (file + "/").starts_with(place + "/"); });
}

TEST(Layers, TheTableHasNoCycle) {
  std::set<std::string> earlier;
  for (const Row& row : table) {
    for (const std::string& other : allowed_by(row)) {
      EXPECT_TRUE(earlier.contains(other)) << row.folder << " names " << other << ", which is not an earlier row";
    }
    EXPECT_TRUE(earlier.insert(row.folder).second) << row.folder << " has two rows";
  }
}

TEST(Layers, TheTableHasExactlyTheFoldersThatHoldSources) {
  std::set<std::string> folders;
  for (const auto& [file, headers] : read_includes()) folders.insert(row_of(file));
  for (const std::string& folder : folders) EXPECT_TRUE(has_row(folder)) << folder << " needs a row";
  for (const Row& row : table) EXPECT_TRUE(folders.contains(row.folder)) << row.folder << " has no sources";
}

TEST(Layers, FoldersIncludeOnlyWhatTheTableAllows) {
  std::map<std::string, std::set<std::string>> allowed;
  for (const Row& row : table) allowed[row.folder] = allowed_by(row);
  for (const auto& [file, headers] : read_includes()) {
    const std::string own = row_of(file);
    for (const std::string& header : headers) {
      const std::string path = header.substr(1, header.size() - 2);
      const bool is_library = header.starts_with('<') && !fs::is_regular_file(source_folder() / path);
      const bool is_generated_or_beside = path.find('/') == std::string::npos;
      if (is_library || is_generated_or_beside) continue;
      EXPECT_TRUE(row_of(path) == own || allowed[own].contains(row_of(path))) << file << " includes " << header;
    }
  }
}

TEST(Layers, KeepLibrariesWhereTheyBelong) {
  const std::vector<std::string> with_systemc = {"sim", "cosim", "tools/conformance"};
  const std::vector<std::string> plain_cpp = {"sim/blocks", "sim/units", "sim/core", "sim/rtl"};
  struct Library {
    /// A part of its headers' paths.
    std::string mark;
    std::vector<std::string> only_in;
    std::vector<std::string> but_not_in;
  };
  const std::vector<Library> libraries = {
      {"<systemc", with_systemc, plain_cpp},
      {"<tlm", with_systemc, plain_cpp},
      {"tbb/", {"sim", "compiler/threads", "tools/conformance"}},
      {"<onnx", {"compiler/onnx", "tools/generate", "tools/sweep"}},
      {"<CLI/", {"tools/cli/parser.cpp"}},
      {"<gelf.h>", {"support"}},
  };
  for (const auto& [file, headers] : read_includes()) {
    for (const std::string& header : headers) {
      for (const Library& library : libraries) {
        if (header.find(library.mark) == std::string::npos) continue;
        EXPECT_TRUE(is_within(file, library.only_in) && !is_within(file, library.but_not_in))
            << file << " includes " << header;
      }
    }
  }
}

TEST(Layers, TheDriverIsFreestanding) {
  const std::set<std::string> allowed = {"<array>", "<cstddef>", "<cstdint>", "<initializer_list>", "<span>"};
  for (const auto& [file, headers] : read_includes()) {
    // The buses reach the operating system, and the kernel's driver is part of one.
    if (layer_of(file) != "driver" || file.find("_bus.") != std::string::npos || file.starts_with("driver/linux/"))
      continue;
    for (const std::string& header : headers) {
      EXPECT_TRUE(header.starts_with("\"driver/") || header.starts_with("\"spec/") || allowed.contains(header))
          << file << " includes " << header;
    }
  }
}

}  // namespace
}  // namespace ipusim::test
