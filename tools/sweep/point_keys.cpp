#include "tools/sweep/point_keys.hpp"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>
#include <sys/stat.h>

#include <fstream>
#include <set>

#include "compiler/cache.hpp"
#include "runtime/device/device_process.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"

namespace ipusim::sweep {
namespace {

namespace fs = std::filesystem;

/// Empty unless it is a regular file.
std::string stamp_of(const fs::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// In parts, as external data may be larger than the host's memory.
std::string hash_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string part(size_t{1} << 20, '\0');
  std::string hashes;
  while (file.read(part.data(), std::ssize(part)).gcount() > 0) {
    hashes += compiler::content_hash(std::string_view(part).substr(0, file.gcount()));
  }
  return compiler::content_hash(hashes);
}

/// Tensors are also in attributes, subgraphs and functions, so this visits every message.
void find_locations(const google::protobuf::Message& message, std::set<std::string>& locations) {
  if (const auto* tensor = dynamic_cast<const onnx::TensorProto*>(&message)) {
    for (const auto& entry : tensor->external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
    return;
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) find_locations(reflection.GetMessage(message, field), locations);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      find_locations(reflection.GetRepeatedMessage(message, field, i), locations);
    }
  }
}

/// Those inside the model's folder, as the importer reads no others.
std::vector<fs::path> external_data_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::set<std::string> locations;
  if (onnx::ModelProto model; model.ParseFromIstream(&file)) find_locations(model, locations);
  std::vector<fs::path> paths;
  for (const std::string& text : locations) {
    const fs::path location = fs::path(text).lexically_normal();
    if (!location.empty() && location.is_relative() && *location.begin() != "..") {
      paths.push_back(path.parent_path() / location);
    }
  }
  return paths;
}

}  // namespace

std::string PointKeys::hash_of(const fs::path& path, bool is_model) {
  const std::string stamp = stamp_of(path);
  if (stamp.empty()) return "absent";
  Content& content = files_[path];
  if (content.stamp != stamp) {
    content = {stamp, hash_file(path), is_model ? external_data_of(path) : std::vector<fs::path>()};
  }
  std::string hash = content.hash;
  for (size_t i = 0; is_model && i < content.external_data.size(); ++i) hash += hash_of(content.external_data[i]);
  return hash;
}

std::string PointKeys::of(const Point& point) {
  const Machine machine = load_machine(point.config, point.settings);
  return key_of(point, machine, fmt::format("{}{}", to_yaml(machine), fmt::join(planned_settings(point), "\n")));
}

std::string PointKeys::of_executable(const Point& point) {
  const Machine machine = planned_machine(load_machine(point.config, point.settings), planned_settings(point));
  return key_of(point, machine, to_yaml_without_costs(machine));
}

std::string PointKeys::key_of(const Point& point, const Machine& machine, const std::string& description) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> parts = {
      hash_of(program_),
      hash_of(DeviceProcess::program()),
      description + to_yaml(machine.setup),
      std::to_string(static_cast<int>(point.workload)),
      point.workload == Workload::model ? hash_of(point.subject, true) : point.subject,
  };
  if (point.workload == Workload::pytorch) parts.push_back(hash_of(split_function(point.subject).first));
  const RtlSetup& rtl = machine.setup.rtl;
  for (const std::string& file :
       {machine.setup.tile_firmware, machine.setup.board_firmware, rtl.sync.plugin, rtl.exchange.plugin, rtl.amp.plugin,
        rtl.vector.plugin, rtl.core.plugin, rtl.peripheral.plugin, rtl.streaming_memory.plugin}) {
    if (!file.empty()) parts.push_back(hash_of(file));
  }
  for (const auto& [name, value] : point.parameters) parts.push_back(fmt::format("{}={}", name, value));
  // The figures are the same, but a model without its weights runs only this way.
  if (point.timing_only) parts.emplace_back("timing-only");
  for (const std::string& shape : point.shapes) parts.push_back("shape " + shape);
  return compiler::content_hash(fmt::format("{}", fmt::join(parts, "\n")));
}

}  // namespace ipusim::sweep
