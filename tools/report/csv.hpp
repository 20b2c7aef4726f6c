#pragma once

#include <boost/algorithm/string/replace.hpp>

#include <string>

namespace ipusim::report {

/// A cell of a CSV file that holds this text, and that no spreadsheet takes for a formula.
inline std::string text_cell(std::string text) {
  // Spreadsheets run what starts like a formula, quoted or not, unless an apostrophe comes first.
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start != std::string::npos && text.find_first_of("=+-@") == start) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

}  // namespace ipusim::report
