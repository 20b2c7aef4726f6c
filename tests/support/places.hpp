#pragma once

#include <filesystem>
#include <string>

namespace ipusim::test {

std::filesystem::path source_folder();
std::filesystem::path onnx_test_data();
std::string ipusim_program();
std::string tile_compiler();
std::string qemu_program();

/// A path in a folder that goes away with this process.
std::string scratch(const std::string& name);
/// Writes a scratch file, and returns its path.
std::string scratch_file(const std::string& name, std::string_view content);
std::string content_of(const std::filesystem::path& path);

}  // namespace ipusim::test
