#pragma once

#include <filesystem>
#include <string>

namespace ipusim::report {

/// The text of a profile, in which everything that the page relies on has been checked.
struct ProfileFile {
  std::filesystem::path path;
  /// Valid JSON, without a byte order mark.
  std::string json;
};

/// Reads a profile.json, or the one in a folder. Throws InputError with the place of the first mistake.
ProfileFile read_profile(const std::filesystem::path& folder_or_file);

}  // namespace ipusim::report
