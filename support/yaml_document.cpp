#include "support/yaml_document.hpp"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "support/error.hpp"

namespace ipusim {
namespace {

/// Where content starts after the text's first YAML document, if any does.
/// YAML::Load ignores such content in silence, and YAML::LoadAll never returns on some inputs.
std::optional<YAML::Mark> second_document(const std::string& text) {
  struct FirstContent : YAML::EventHandler {
    std::optional<YAML::Mark> found;
    YAML::Mark start;

    void note(const YAML::Mark& mark) { found = found.value_or(mark); }
    void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t, const std::string&) override {
      note(mark);
    }
    void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
      note(mark);
    }
    void OnDocumentStart(const YAML::Mark& mark) override { start = mark; }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
    void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
    void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapEnd() override {}
  };

  constexpr int max_empty_documents = 1000;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  FirstContent first;
  FirstContent later;
  parser.HandleNextDocument(first);
  for (int empty = 0; !later.found && parser.HandleNextDocument(later);) {
    // The parser makes empty documents for ever of what it cannot get past, such as a comma.
    if (++empty == max_empty_documents) throw YAML::ParserException(later.start, "this does not belong here");
  }
  return later.found;
}

/// The usual reasons why YAML that looks right is not.
std::string invisible_cause(std::string_view text) {
  for (const auto& [bytes, name] : {std::pair("\t", "a tab"), std::pair("\u00a0", "a no-break space")}) {
    if (const size_t at = text.find(bytes); at != std::string_view::npos) {
      return fmt::format("; line {} has {}, so use plain spaces there",
                         1 + std::ranges::count(text.substr(0, at), '\n'), name);
    }
  }
  return "";
}

}  // namespace

std::string yaml_place(const std::string& name, const YAML::Mark& mark) {
  return mark.is_null() ? name : fmt::format("{}:{}:{}", name, mark.line + 1, mark.column + 1);
}

YAML::Node parse_yaml(const std::string& name, std::string text) {
  // A lone CR ends a line in YAML, but not in yaml-cpp.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  try {
    if (const auto mark = second_document(text)) {
      throw InputError("{}: a second YAML document starts here, and a file may have one", yaml_place(name, *mark));
    }
    return YAML::Load(text);
  } catch (const YAML::Exception& error) {
    const bool too_deep = error.msg == YAML::ErrorMsg::BAD_FILE;
    throw InputError("{}: not valid YAML: {}{}", yaml_place(name, error.mark),
                     too_deep ? "nested too deeply" : error.msg, invisible_cause(text));
  }
}

}  // namespace ipusim
