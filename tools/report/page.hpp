#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tools/report/profile_file.hpp"

namespace ipusim::report {

/// The page for one profile, or for two that are compared.
std::string profile_page(std::span<const ProfileFile> profiles);

/// A whole document in the reports' style, which the browser forbids to load anything. `body` is HTML; `title` is text.
std::string html_document(std::string_view title, std::string_view body);

/// Text as it must be written in an element or a quoted attribute.
std::string html_text(std::string_view text);

}  // namespace ipusim::report
