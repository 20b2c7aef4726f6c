#include "tests/support/places.hpp"

#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim::test {
namespace {

struct ScratchFolder {
  std::string path = std::filesystem::temp_directory_path() / "ipusim-test-XXXXXX";
  ScratchFolder() {
    if (::mkdtemp(path.data()) == nullptr) throw Error("cannot make {}: {}", path, errno_text());
  }
  ~ScratchFolder() {
    // The janitor of a killed server may take its socket away meanwhile.
    for (std::error_code error;
         std::filesystem::remove_all(path, error), error == std::errc::no_such_file_or_directory;) {
    }
  }
};

}  // namespace

std::filesystem::path source_folder() { return SOURCE_FOLDER; }
std::filesystem::path onnx_test_data() { return ONNX_TEST_DATA; }
std::string ipusim_program() { return BIN_FOLDER "/ipusim"; }
std::string tile_compiler() { return TILE_CXX; }
std::string qemu_program() { return QEMU; }

std::string scratch(const std::string& name) {
  static const ScratchFolder folder;
  return folder.path + "/" + name;
}

std::string scratch_file(const std::string& name, std::string_view content) {
  write_file(scratch(name), std::array{std::as_bytes(std::span(content))});
  return scratch(name);
}

std::string content_of(const std::filesystem::path& path) { return read_file(path, size_t{1} << 30); }

}  // namespace ipusim::test
