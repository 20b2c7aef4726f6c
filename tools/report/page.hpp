#pragma once

// HTML pages that hold their own data, style and scripts, and which the browser forbids to load anything else.

#include <span>
#include <string>
#include <string_view>

#include "tools/report/profile_file.hpp"

namespace ipusim::report {

/// The page for one profile, or for two that are compared.
std::string profile_page(std::span<const ProfileFile> profiles);

/// The page for a sweep. page/sweep.js describes the JSON that it takes.
std::string sweep_page(std::string_view title, std::string_view json);

/// Text as it must be written in an element or a quoted attribute.
std::string html_text(std::string_view text);

}  // namespace ipusim::report
