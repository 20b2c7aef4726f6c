#include "tools/report/page.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "support/embedded_file.hpp"
#include "tools/report/tables.hpp"

namespace ipusim {

/// The files of tools/report/page/.
std::span<const EmbeddedFile> report_sources();

namespace report {
namespace {

std::string_view source(std::string_view name) {
  const auto files = report_sources();
  return std::ranges::find(files, name, &EmbeddedFile::name)->content;
}

/// An element that carries JSON for the page's scripts, with the path of the file that it came from.
std::string data_element(std::string_view path, std::string_view json) {
  // In JSON a '<' can only be inside a string, and without one nothing can end the element.
  return fmt::format("<script type=\"application/json\" data-path=\"{}\">{}</script>\n", html_text(path),
                     boost::replace_all_copy(std::string(json), "<", "\\u003c"));
}

/// A whole document. `body` is HTML, and is followed by the chart library and then by the page's own scripts.
std::string page(std::string_view title, std::string body, std::initializer_list<const char*> scripts) {
  body += "<script>\n\"use strict\";\n";
  for (const char* name : {"elements.js", "scales.js", "chart.js", "phases.js"}) body += source(name);
  for (const char* name : scripts) body += source(name);
  body += "</script>\n";
  return fmt::format(fmt::runtime(source("document.html")), fmt::arg("title", html_text(title)),
                     fmt::arg("style", source("style.css")), fmt::arg("body", body));
}

/// For each grouping, the table of all chips, and then that of each chip if there are several.
std::string tables_for_page(const ProfileFile& profile) {
  nlohmann::ordered_json tables;
  for (size_t grouping = 0; grouping < grouping_names.size(); ++grouping) {
    auto& list = tables[std::string(grouping_names[grouping])];
    list.push_back(table_of(profile, static_cast<Grouping>(grouping)));
    for (size_t chip = 0; profile.chips.size() > 1 && chip < profile.chips.size(); ++chip)
      list.push_back(table_of(profile, static_cast<Grouping>(grouping), chip));
  }
  return tables.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string html_text(std::string_view text) {
  return boost::property_tree::xml_parser::encode_char_entities(std::string(text));
}

std::string profile_page(std::span<const ProfileFile> profiles) {
  std::string body(source("profile.html"));
  for (const ProfileFile& profile : profiles) {
    body += data_element(profile.path.string(),
                         fmt::format(R"({{"tables":{},"profile":{}}})", tables_for_page(profile), profile.json));
  }
  return page(
      "ipusim report", std::move(body),
      {"timeline.js", "power.js", "tiles.js", "table.js", "costs.js", "comparison.js", "roofline.js", "profile.js"});
}

std::string sweep_page(std::string_view title, std::string_view json) {
  return page(title, std::string(source("sweep.html")) + data_element("", json), {"front.js", "sweep.js"});
}

}  // namespace report
}  // namespace ipusim
