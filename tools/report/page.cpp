#include "tools/report/page.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "support/embedded_file.hpp"

namespace ipusim {

/// The files of tools/report/page/.
std::span<const EmbeddedFile> report_sources();

namespace report {
namespace {

std::string_view source(std::string_view name) {
  const auto files = report_sources();
  return std::ranges::find(files, name, &EmbeddedFile::name)->content;
}

}  // namespace

std::string html_text(std::string_view text) {
  return boost::property_tree::xml_parser::encode_char_entities(std::string(text));
}

std::string html_document(std::string_view title, std::string_view body) {
  return fmt::format(fmt::runtime(source("document.html")), fmt::arg("title", html_text(title)),
                     fmt::arg("style", source("style.css")), fmt::arg("body", body));
}

std::string profile_page(std::span<const ProfileFile> profiles) {
  std::string body(source("profile.html"));
  for (const ProfileFile& profile : profiles) {
    // In JSON a '<' can only be inside a string, and without one nothing can end the element.
    body += fmt::format("<script type=\"application/json\" data-path=\"{}\">{}</script>\n",
                        html_text(profile.path.string()), boost::replace_all_copy(profile.json, "<", "\\u003c"));
  }
  body += "<script>\n\"use strict\";\n";
  for (const char* name : {"elements.js", "timeline.js", "tiles.js", "ops.js", "roofline.js", "profile.js"}) {
    body += source(name);
  }
  return html_document("ipusim report", body + "</script>\n");
}

}  // namespace report
}  // namespace ipusim
