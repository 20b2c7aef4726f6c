#include "tools/sweep/point_runner.hpp"

#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>

#include <cstring>

#include "support/error.hpp"
#include "tools/generate/transformer.hpp"
#include "tools/sweep/child.hpp"
#include "tools/sweep/figures.hpp"
#include "tools/sweep/run_parameters.hpp"

namespace ipusim::sweep {
namespace {

using generate::Transformer;
using Json = nlohmann::json;

Row failure(const ChildResult& child) {
  std::string reason = boost::trim_copy(child.err);
  if (reason.starts_with("error: ")) boost::erase_first(reason, "error: ");
  boost::replace_all(reason, attachment_path, "the generated model");
  boost::replace_all(reason, "\n", " ");
  if (child.status == 1 || child.status == 2) return {Row::Status::failed, reason};
  const std::string ending =
      child.status < 0 ? fmt::format("was killed by signal {} ({})", -child.status, ::strsignal(-child.status))
                       : fmt::format("exited with status {}", child.status);
  return {Row::Status::crashed, fmt::format("the run {}{}{}", ending, reason.empty() ? "" : ": ", reason)};
}

Row success(const Point& point, const std::string& output) {
  const Json json = Json::parse(output, nullptr, false);
  Row row{Row::Status::ok};
  for (const Figure& figure : figures) {
    const char* place = point.workload == Workload::bench ? figure.in_bench : figure.in_run;
    if (place == nullptr) continue;
    const Json::json_pointer pointer(place);
    if (json.contains(pointer) && json[pointer].is_number()) row.figures[figure.name] = json[pointer];
  }
  if (!row.figures.contains("cycles") || !row.figures.contains("seconds")) {
    return {Row::Status::crashed, "the run printed no cycle count"};
  }
  double batch = 0;
  if (point.workload == Workload::generator) batch = Transformer(point.parameters).batch;
  if (point.workload == Workload::model && point.parameters.contains("batch")) {
    batch = std::stod(point.parameters.at("batch"));
  }
  if (const auto streamed = row.figures.find("batches_per_second"); batch > 0 && streamed != row.figures.end()) {
    row.figures["items_per_second"] = batch * streamed->second;
  } else if (batch > 0 && row.figures["seconds"] > 0) {
    row.figures["items_per_second"] = batch / row.figures["seconds"];
  }
  return row;
}

}  // namespace

// Each value is joined to its option, so that one that starts with a dash is still a value.
std::vector<std::string> arguments_of(const Point& point) {
  std::vector<std::string> words;
  if (point.workload == Workload::bench) {
    words = {"bench", point.subject};
    for (const auto& [name, value] : point.parameters) {
      if (boost::iequals(value, "false")) continue;
      words.push_back(boost::iequals(value, "true") ? "--" + name : fmt::format("--{}={}", name, value));
    }
  } else {
    words = {"run", point.workload == Workload::model ? point.subject : attachment_path, "--random-inputs"};
    if (point.timing_only) words.emplace_back("--timing-only");
    for (const auto& [parameter, option] : run_parameters) {
      const auto given = point.parameters.find(std::string(parameter.name));
      if (given != point.parameters.end()) words.push_back(fmt::format("{}={}", option, given->second));
    }
  }
  if (point.workload == Workload::generator) {
    // Replicas share a shape that is given, where each would take the whole of the model's own.
    const Transformer model(point.parameters);
    words.push_back(fmt::format("--shape=x={}x{}x{}", model.batch, model.sequence, model.width));
  }
  for (const std::string& shape : point.shapes) words.push_back("--shape=" + shape);
  words.push_back("--config=" + point.config);
  for (const std::string& setting : point.settings) words.push_back("--set=" + setting);
  words.emplace_back("--json");
  return words;
}

Row run_point(const Point& point, const std::string& program, int threads) {
  try {
    std::vector<std::string> command = arguments_of(point);
    command.insert(command.begin(), program);
    command.push_back(fmt::format("--threads={}", threads));
    const ChildResult child =
        run_child(command, point.workload == Workload::generator ? Transformer(point.parameters).model().content : "");
    return child.status == 0 ? success(point, child.out) : failure(child);
  } catch (const InputError& error) {
    return {Row::Status::failed, error.what()};
  } catch (const Error& error) {
    return {Row::Status::crashed, error.what()};
  }
}

}  // namespace ipusim::sweep
