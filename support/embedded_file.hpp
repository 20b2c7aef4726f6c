#pragma once

#include <span>
#include <string_view>

namespace ipusim {

/// A file that the build placed inside the program (see cmake/embed.cmake).
struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

}  // namespace ipusim
