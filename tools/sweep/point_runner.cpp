#include "tools/sweep/point_runner.hpp"

#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>

#include <cstring>

#include "support/error.hpp"
#include "tools/generate/generators.hpp"
#include "tools/sweep/child.hpp"
#include "tools/sweep/figures.hpp"
#include "tools/sweep/python_program.hpp"
#include "tools/sweep/run_parameters.hpp"

namespace ipusim::sweep {
namespace {

using Json = nlohmann::json;

/// A child that says nothing in its JSON has not failed in an orderly way, whatever its status.
Row failure(const ChildResult& child) {
  const Json json = Json::parse(child.out, nullptr, false);
  const bool is_orderly = json.contains("error") && json["error"].is_string();
  std::string reason = is_orderly ? json["error"].get<std::string>() : boost::trim_copy(child.err);
  boost::replace_all(reason, attachment_path, "the generated model");
  boost::replace_all(reason, "\n", " ");
  if (is_orderly && (child.status == 1 || child.status == 2))
    return {.status = Row::Status::failed, .reason = reason, .was_refused = child.status == 2};
  const std::string ending =
      child.status < 0 ? fmt::format("was killed by signal {} ({})", -child.status, ::strsignal(-child.status))
                       : fmt::format("exited with status {}", child.status);
  return {Row::Status::crashed, fmt::format("the run {}{}{}", ending, reason.empty() ? "" : ": ", reason)};
}

/// Those of the point's parameters that are its generator's, with the defaults of the others.
generate::Settings generator_settings(const Point& point) {
  const std::vector<generate::Parameter>& known = generate::generator_named(point.subject).parameters;
  generate::ParameterValues values = point.parameters;
  std::erase_if(values, [&](const auto& value) {
    return std::ranges::count(known, value.first, &generate::Parameter::name) == 0;
  });
  return {known, values};
}

/// The items of one batch, or 0 if the point does not say.
double items_of_batch(const Point& point) {
  if (point.workload == Workload::generator) return static_cast<double>(generator_settings(point).number("batch"));
  const bool has_batch = point.workload != Workload::bench && point.parameters.contains("batch");
  return has_batch ? std::strtod(point.parameters.at("batch").c_str(), nullptr) : 0;
}

/// A run that streams batches is judged by its steady state.
void add_sustained_figures(Json& json, double items) {
  const Json batch = json.contains("per_batch") ? json["per_batch"] : json;
  for (const char* key : {"watts", "chip_watts", "power_warning"}) {
    if (batch.contains(key)) json[key] = batch[key];
  }
  const double rate = json.value("batches_per_second", 1 / json.value("simulated_seconds", 0.0));
  if (items <= 0 || json.contains("items_per_second")) return;
  json["items_per_second"] = items * rate;
  json["energy_per_item"] = batch.value("/energy/total"_json_pointer, 0.0) / items;
}

Row success(const Point& point, const ChildResult& child) {
  Json json = Json::parse(child.out, nullptr, false);
  if (!json.contains("cycles")) return {Row::Status::crashed, "the run printed no cycle count"};
  add_sustained_figures(json, items_of_batch(point));
  Row row{.status = Row::Status::ok,
          .warning = json.value("power_warning", ""),
          .reused_executable = boost::contains(child.err, "cache hit\n")};
  for (const Figure& figure : figures) {
    const char* place = figure.place_for(point.workload);
    if (place == nullptr) continue;
    const Json::json_pointer pointer(place);
    if (json.contains(pointer) && json[pointer].is_number()) row.figures[figure.name] = json[pointer];
  }
  return row;
}

ChildResult run_command(const Runner& runner, const Point& point) {
  std::vector<std::string> command = arguments_of(point);
  command.insert(command.begin(), runner.program);
  command.push_back(fmt::format("--threads={}", runner.threads));
  if (!runner.cache.empty() && point.workload != Workload::bench) command.push_back("--cache=" + runner.cache);
  if (point.workload != Workload::generator) return run_child(command, "");
  generate::Model model = generate::generate_model(point.subject, generator_settings(point).values());
  // Replicas share a shape that is given, where each would take the whole of the model's own.
  for (const auto& [input, extents] : model.inputs)
    command.push_back(fmt::format("--shape={}={}", input, fmt::join(extents, "x")));
  return run_child(command, std::move(model.content));
}

ChildResult run_function(const Runner& runner, const Point& point) {
  const auto [file, function] = split_function(point.subject);
  const Json request = {{"file", file},
                        {"function", function},
                        {"config", point.config},
                        {"settings", point.settings},
                        {"planned_settings", planned_settings(point)},
                        {"parameters", point.parameters},
                        {"timing_only", point.timing_only},
                        {"threads", runner.threads},
                        {"cache", runner.cache}};
  return run_child(python_command(runner.program, "ipusim.sweeps._point"),
                   request.dump(-1, ' ', false, Json::error_handler_t::replace));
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
  for (const std::string& shape : point.shapes) words.push_back("--shape=" + shape);
  words.push_back("--config=" + point.config);
  for (const std::string& setting : point.settings) words.push_back("--set=" + setting);
  for (const std::string& setting : planned_settings(point)) words.push_back("--plan-for=" + setting);
  words.emplace_back("--json");
  return words;
}

Row Runner::run(const Point& point) const {
  try {
    const ChildResult child =
        point.workload == Workload::pytorch ? run_function(*this, point) : run_command(*this, point);
    return child.status == 0 ? success(point, child) : failure(child);
  } catch (const InputError& error) {
    return {Row::Status::failed, error.what()};
  } catch (const Error& error) {
    return {Row::Status::crashed, error.what()};
  }
}

}  // namespace ipusim::sweep
