#pragma once

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <optional>
#include <sstream>
#include <string>

namespace ipusim {

/// Where content starts after the text's first YAML document, if any does.
/// YAML::Load ignores such content in silence, and YAML::LoadAll never returns on some inputs.
inline std::optional<YAML::Mark> second_document(const std::string& text) {
  struct FirstContent : YAML::EventHandler {
    std::optional<YAML::Mark> found;

    void note(const YAML::Mark& mark) { found = found.value_or(mark); }
    void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t, const std::string&) override {
      note(mark);
    }
    void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
      note(mark);
    }
    void OnDocumentStart(const YAML::Mark&) override {}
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
  for (int empty = 0; empty < max_empty_documents && !later.found && parser.HandleNextDocument(later);) ++empty;
  return later.found;
}

}  // namespace ipusim
