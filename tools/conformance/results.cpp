#include "tools/conformance/results.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "tools/report/page.hpp"

namespace ipusim::conformance {
namespace {

using enum Result::Verdict;

const char* name_of(Result::Verdict verdict) {
  return std::array{"passed", "failed", "skipped"}.at(static_cast<size_t>(verdict));
}

/// XML has no way to hold most control characters, and a device's description may have any bytes.
std::string xml_text(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return report::html_text(text);
}

}  // namespace

size_t count_of(std::span<const Result> results, Result::Verdict verdict) {
  return std::ranges::count(results, verdict, &Result::verdict);
}

const Result* same_failure(std::span<const Result> results, const Result& result) {
  if (result.verdict != failed) return nullptr;
  const Result& first = *std::ranges::find_if(
      results, [&](const Result& other) { return other.verdict == failed && other.cause() == result.cause(); });
  return &first != &result ? &first : nullptr;
}

std::string repeats_as_text(std::span<const Result> results) {
  std::map<const Result*, int> counts;
  for (const Result& result : results) ++counts[same_failure(results, result)];
  std::string text;
  for (const auto& [first, count] : counts) {
    if (first != nullptr) text += fmt::format("{} more failed as {} did\n", count, first->requirement->name);
  }
  return text;
}

std::string as_line(const Result& result) {
  const Requirement& requirement = *result.requirement;
  if (result.verdict == failed)
    return fmt::format("FAILED   {}: {} (docs/{}){}\n", requirement.name, result.reason, requirement.section,
                       requirement.rule.empty() ? "" : fmt::format("\n         The manual says: {}", requirement.rule));
  return fmt::format("{:<9}{}{}{}\n", name_of(result.verdict), requirement.name, result.reason.empty() ? "" : ": ",
                     result.reason);
}

std::string as_json(std::span<const Result> results) {
  using Json = nlohmann::ordered_json;
  Json all;
  for (const Result::Verdict verdict : {passed, failed, skipped}) all[name_of(verdict)] = count_of(results, verdict);
  for (const Result& result : results) {
    all["requirements"].push_back({{"name", result.requirement->name},
                                   {"section", result.requirement->section},
                                   {"result", name_of(result.verdict)},
                                   {"reason", result.reason}});
    Json& row = all["requirements"].back();
    if (!result.requirement->rule.empty()) row["rule"] = result.requirement->rule;
    if (const Result* first = same_failure(results, result)) row["same_as"] = first->requirement->name;
  }
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string as_junit(std::span<const Result> results) {
  std::string cases;
  double seconds = 0;
  for (const Result& result : results) {
    const std::string& name = result.requirement->name;
    seconds += result.seconds;
    cases += fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.3f}">)", name.substr(0, name.find('.')),
                         name, result.seconds);
    if (result.verdict != passed)
      cases += fmt::format(R"(<{} message="{}"/>)", result.verdict == failed ? "failure" : "skipped",
                           xml_text(result.reason));
    cases += fmt::format("<system-out>docs/{}</system-out></testcase>\n", result.requirement->section);
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="ipusim conformance" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}">
{}  </testsuite>
</testsuites>
)",
                     results.size(), count_of(results, failed), count_of(results, skipped), seconds, cases);
}

}  // namespace ipusim::conformance
