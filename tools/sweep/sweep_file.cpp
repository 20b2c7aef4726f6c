#include "tools/sweep/sweep_file.hpp"

#include <boost/algorithm/string.hpp>

#include <algorithm>
#include <set>

#include "compiler/onnx/model.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "support/suggestion.hpp"
#include "tools/generate/generators.hpp"
#include "tools/sweep/figures.hpp"
#include "tools/sweep/run_parameters.hpp"
#include "tools/sweep/study_keys.hpp"

namespace ipusim::sweep {
namespace {

using generate::Parameter;

namespace fs = std::filesystem;
using Entry = YamlFile::Entry;
using Role = Axis::Role;

const std::map<std::string, Workload> workloads = {{"model", Workload::model},
                                                   {"bench", Workload::bench},
                                                   {"generator", Workload::generator},
                                                   {"pytorch", Workload::pytorch}};

bool is_name(const std::string& text) {
  return std::isalpha(static_cast<unsigned char>(text[0])) != 0 &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; });
}

Parameter extent_named(std::string_view name) { return {.name = name, .least = 1, .most = INT32_MAX}; }

/// With the machine reader's own words for an unknown key or a bad value.
void check_setting(const std::string& key, const std::string& value) {
  const std::array setting = {fmt::format("{}={}", key, value)};
  try {
    load_machine("mk2", setting);
  } catch (const InputError& error) {
    throw InputError("{}", boost::erase_first_copy(std::string(error.what()), "--set "));
  }
}

class SweepReader {
 public:
  SweepReader(const fs::path& path, const Overrides& overrides)
      : file_(path), folder_(path.parent_path()), overrides_(overrides), sweep_{.name = path} {}

  Sweep read() {
    const std::vector<Entry> entries = file_.entries();
    find_workload(entries);
    for (const Entry& entry : entries) {
      if (entry.name == "shapes") read_shapes(entry);
      if (entry.name == "generator") find_generators(entry);
      if (entry.name == "limits") read_limits(file_, entry, sweep_);
      if (entry.name == "search") read_search(file_, entry, sweep_);
      if (entry.name == "objectives") read_objectives(file_, entry, sweep_);
    }
    for (const Entry& entry : entries) {
      if (workloads.contains(entry.name) && overrides_.model.empty()) read_workload(entry);
      if (entry.name == "config" && overrides_.config.empty()) read_config(entry);
      if (entry.name == "machine") read_machine(entry, "");
      if (entry.name != "parameters") continue;
      for (const Entry& parameter : file_.entries(entry)) read_parameter(parameter);
    }
    std::set<std::string> swept;
    for (const Axis& axis : sweep_.axes) {
      if (axis.values.size() > 1) swept.insert(axis.name);
    }
    apply_overrides();
    for (const Entry& entry : entries) {
      if (entry.name == "tie") read_ties(file_, entry, sweep_);
      if (entry.name == "reuse_executables") read_reuse(file_, entry, swept, sweep_);
    }
    check_dimensions();
    for (const auto& [name, node] : named_extents_) {
      if (!has_axis(Role::parameter, name)) file_.fail(node, "the extent '{}' needs a value under 'parameters'", name);
    }
    return sweep_;
  }

 private:
  void find_workload(const std::vector<Entry>& entries) {
    const std::vector<std::string> known = {"model",      "bench",      "generator",        "pytorch", "config",
                                            "machine",    "parameters", "shapes",           "tie",     "limits",
                                            "objectives", "search",     "reuse_executables"};
    std::string found;
    for (const Entry& entry : entries) {
      if (std::ranges::count(known, entry.name) == 0) {
        file_.fail(entry.key, "unknown key '{}'; {}", entry.name, suggestion(entry.name, known));
      }
      if (!workloads.contains(entry.name)) continue;
      if (!found.empty()) file_.fail(entry.key, "a sweep has one kind of workload, and '{}' came first", found);
      if (entry.name != "model" && !overrides_.model.empty()) {
        file_.fail(entry.key, "this sweep has '{}', so --model does not apply", entry.name);
      }
      found = entry.name;
      sweep_.workload = workloads.at(found);
    }
    if (found.empty() && overrides_.model.empty()) {
      throw InputError(
          "{}: a sweep needs a 'model', a 'pytorch' function, a 'bench' or a 'generator', such as 'generator: "
          "transformer'",
          sweep_.name);
    }
  }

  void read_shapes(const Entry& section) {
    if (sweep_.workload != Workload::model) file_.fail(section.key, "only a 'model' takes 'shapes'");
    for (const Entry& input : file_.entries(section)) {
      if (!input.value.IsSequence()) file_.fail(input.key, "a shape is a list of extents, such as [batch, 128]");
      for (const YAML::Node& extent : file_.values(input)) {
        if (is_name(extent.Scalar())) {
          named_extents_.emplace(extent.Scalar(), extent);
        } else {
          file_.at(extent, [&] { extent_named("an extent").check(extent.Scalar()); });
        }
        sweep_.shapes[input.name].push_back(extent.Scalar());
      }
    }
  }

  /// `resolve` checks a value's text, and returns what a run needs.
  void add_axis(Role role, const Entry& entry, const std::function<std::string(const std::string&)>& resolve) {
    if (has_axis(role, entry.name)) file_.fail(entry.key, "'{}' is repeated; list all its values once", entry.name);
    Axis axis{role, entry.name};
    for (const YAML::Node& value : file_.values(entry)) {
      if (axis.values.size() == max_points) file_.fail(value, "'{}' may have {} values", entry.name, max_points);
      file_.at(value, [&] { axis.values.push_back({value.Scalar(), resolve(value.Scalar())}); });
    }
    sweep_.axes.push_back(std::move(axis));
    entries_of_axes_.emplace(entry.name, entry);
  }

  /// No point may come twice, and there must not be too many of them.
  void check_dimensions() const {
    size_t points = 1;
    for (const std::vector<size_t>& axes : dimensions_of(sweep_)) {
      const Axis& first = sweep_.axes[axes[0]];
      if (first.values.size() == 1) continue;
      const Entry& entry = entries_of_axes_.at(first.name);
      points = sweep_.search ? 1 : points * first.values.size();
      if (points > max_points) {
        file_.fail(entry.key, "with '{}' the sweep has {} points, and the limit is {}; 'search' samples a larger space",
                   entry.name, points, max_points);
      }
      std::set<std::vector<std::string>> seen;
      for (size_t index = 0; index < first.values.size(); ++index) {
        std::vector<std::string> together;
        for (const size_t axis : axes) together.push_back(sweep_.axes[axis].values[index].text);
        if (!seen.insert(together).second)
          file_.fail(entry.value[index], "'{}' is listed twice for '{}'", fmt::join(together, "' with '"), entry.name);
      }
    }
  }

  void find_generators(const Entry& entry) {
    for (const YAML::Node& value : file_.values(entry))
      file_.at(value, [&] { generators_.push_back(&generate::generator_named(value.Scalar())); });
  }

  [[nodiscard]] std::string checked_function(const std::string& text) const {
    const auto [file, function] = split_function(text);
    if (function.empty()) throw InputError("'{}' is not a file and a function, such as workloads.py:train", text);
    if (std::error_code ignored; !fs::is_regular_file(folder_ / file, ignored))
      throw InputError("there is no Python file {}", (folder_ / file).string());
    return fmt::format("{}:{}", fs::absolute(folder_ / file).string(), function);
  }

  [[nodiscard]] bool has_axis(Role role, const std::string& name) const {
    return std::ranges::any_of(sweep_.axes, [&](const Axis& axis) { return axis.role == role && axis.name == name; });
  }

  [[nodiscard]] std::string checked_model(const fs::path& path) const {
    if (std::error_code ignored; !fs::is_regular_file(path, ignored)) {
      throw InputError("there is no model file {}; put it there, or give another with --model", path.string());
    }
    const std::vector<std::string> inputs = compiler::OnnxModel(path).input_names();
    for (const auto& [name, extents] : sweep_.shapes) {
      if (std::ranges::count(inputs, name) > 0) continue;
      throw InputError("{} has no input named '{}', which 'shapes' lists; {}", path.string(), name,
                       suggestion(name, inputs));
    }
    return fs::absolute(path);
  }

  void read_workload(const Entry& entry) {
    add_axis(Role::workload, entry, [&](const std::string& text) {
      if (sweep_.workload == Workload::model) return checked_model(folder_ / text);
      if (sweep_.workload == Workload::pytorch) return checked_function(text);
      if (!is_name(text)) throw InputError("'{}' is not a kind of bench; see `ipusim bench --help`", text);
      return text;
    });
  }

  void read_config(const Entry& entry) {
    add_axis(Role::config, entry, [&](const std::string& text) {
      std::error_code ignored;
      const bool is_file = std::ranges::count(shipped_machines(), text, &EmbeddedFile::name) == 0 &&
                           (text.find_first_of("./") != std::string::npos || fs::exists(folder_ / text, ignored));
      std::string config = is_file ? (folder_ / text).string() : text;
      load_machine(config);
      return config;
    });
  }

  /// It only descends into the machine's sections, so aliases cannot make it loop.
  void read_machine(const Entry& section, const std::string& prefix) {
    for (const Entry& member : file_.entries(section)) {
      const Entry entry{prefix + member.name, member.key, member.value};
      const auto inside = [&](const MachineKey& key) { return key.path.starts_with(entry.name + "."); };
      if (entry.value.IsMap() && std::ranges::any_of(machine_keys(), inside)) {
        read_machine(entry, entry.name + ".");
      } else if (std::ranges::count(machine_keys(), entry.name, &MachineKey::path) == 0) {
        std::vector<std::string> paths;
        for (const MachineKey& key : machine_keys()) paths.emplace_back(key.path);
        file_.fail(entry.key, "unknown machine key '{}'; {}", entry.name, suggestion(entry.name, paths));
      } else {
        add_axis(Role::machine, entry, [&](const std::string& text) {
          check_setting(entry.name, text);
          return text;
        });
      }
    }
  }

  void read_parameter(const Entry& entry) {
    const std::set<std::string> taken = {"model",  "bench",   "generator", "pytorch", "config",
                                         "status", "front",   "warning",   "reason",  "device",
                                         "set",    "threads", "json",      "profile", "help"};
    if (taken.contains(entry.name) || std::ranges::count(figures, entry.name, &Figure::name) > 0 ||
        std::ranges::count(machine_keys(), entry.name, &MachineKey::path) > 0) {
      file_.fail(entry.key, "'{}' cannot be a parameter: it names a machine key, a column or an option of the sweep",
                 entry.name);
    }
    if (sweep_.workload == Workload::bench) {
      if (!is_name(entry.name)) file_.fail(entry.key, "name a bench's option without its dashes, such as 'bytes'");
      add_axis(Role::parameter, entry, [](const std::string& text) { return text; });
      return;
    }
    if (sweep_.workload == Workload::pytorch) {
      // Only the function knows its own parameters.
      add_axis(Role::parameter, entry, [](const std::string& text) { return text; });
      return;
    }
    std::vector<Parameter> known;
    for (const RunParameter& each : run_parameters) known.push_back(each.parameter);
    for (const auto& [name, node] : named_extents_) known.push_back(extent_named(name));
    // A parameter that only some of the generators have is left out for the others.
    for (const generate::Generator* generator : generators_)
      std::ranges::copy(generator->parameters, std::back_inserter(known));
    const auto parameter = std::ranges::find(known, entry.name, &Parameter::name);
    if (parameter == known.end()) {
      std::vector<std::string> names(known.size());
      std::ranges::transform(known, names.begin(), &Parameter::name);
      file_.fail(entry.key, "unknown parameter '{}'{}; {}", entry.name,
                 sweep_.workload == Workload::model ? ", which no shape under 'shapes' uses" : "",
                 suggestion(entry.name, names));
    }
    add_axis(Role::parameter, entry, [&](const std::string& text) {
      parameter->check(text);
      return text;
    });
  }

  void apply_overrides() {
    std::vector<Axis>& axes = sweep_.axes;
    if (!has_axis(Role::config, "config")) {
      const std::string& config = overrides_.config.empty() ? overrides_.default_config : overrides_.config;
      load_machine(config);
      axes.insert(axes.begin(), {Role::config, "config", {{config, config}}});
    }
    if (!overrides_.model.empty()) {
      axes.insert(axes.begin(), {Role::workload, "model", {{overrides_.model, checked_model(overrides_.model)}}});
    }
    sweep_.timing_only = overrides_.timing_only;
    if (sweep_.timing_only && sweep_.workload == Workload::bench)
      throw InputError("a bench checks the data that it moves, so a sweep of one cannot be timing-only");
    load_machine("mk2", overrides_.settings);
    for (const std::string& setting : overrides_.settings) {
      const std::string key = boost::trim_copy(setting.substr(0, setting.find('=')));
      const std::string value = boost::trim_copy(setting.substr(setting.find('=') + 1));
      std::erase_if(axes, [&](const Axis& axis) { return axis.name == key; });
      axes.push_back({Role::machine, key, {{value, value}}});
    }
  }

  YamlFile file_;
  fs::path folder_;
  const Overrides& overrides_;
  Sweep sweep_;
  std::map<std::string, Entry> entries_of_axes_;
  std::vector<const generate::Generator*> generators_;
  std::map<std::string, YAML::Node> named_extents_;
};

}  // namespace

Sweep read_sweep(const fs::path& path, const Overrides& overrides) { return SweepReader(path, overrides).read(); }

}  // namespace ipusim::sweep
