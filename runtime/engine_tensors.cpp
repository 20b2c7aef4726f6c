// How an engine loads, reads and writes its tensors and remote buffers.

#include "runtime/device/loader.hpp"
#include "runtime/engine.hpp"
#include "runtime/remote/remote_buffers.hpp"
#include "support/named.hpp"

namespace ipusim {
namespace {

HostTensor loaded_value(const StoredTensor& tensor, const HostTensor& value, RunMode mode) {
  return mode == RunMode::timing_only && tensor.name == full_run_flag_name ? HostTensor::filled(value.type(), 0)
                                                                           : value;
}

}  // namespace

void Engine::load_tiles() {
  for (const uint32_t replica : replicas_here()) {
    const Loader loader(*dma_, *executable_, replica);
    loader.load_images();
    for (size_t tensor = 0; tensor < values_.size(); ++tensor) {
      const StoredTensor& stored = executable_->tensors[tensor];
      if (!has_values(stored) || stored.placement.pieces.empty()) continue;
      check_present(values_[tensor][replica], fmt::format("'{}'", stored.name), mode_);
      loader.write(stored, loaded_value(stored, values_[tensor][replica], mode_));
    }
  }
  dma_->flush();
}

void Engine::evict() {
  for (size_t tensor = 0; resident_ && tensor < values_.size(); ++tensor) {
    const StoredTensor& stored = executable_->tensors[tensor];
    if (!stored.variable || !has_values(stored) || stored.placement.pieces.empty()) continue;
    const uint32_t chip = stored.placement.pieces.front().tile.value / executable_->active_tiles();
    for (uint32_t replica = 0; replica < executable_->replicas; ++replica) {
      if (device_->share().holds(executable_->chip_of(replica, chip)))
        values_[tensor][replica] = read_resident(tensor, replica);
    }
  }
  resident_ = booted_ = false;
}

HostTensor Engine::read_resident(size_t tensor, uint32_t replica) {
  const HostTensor& last = values_[tensor][replica];
  if (last.is_absent()) return last;
  std::vector<std::byte> bytes(last.bytes().begin(), last.bytes().end());
  Loader(*dma_, *executable_, replica).read(executable_->tensors[tensor], bytes);
  dma_->flush();
  return {last.type(), Blob::owning(std::move(bytes))};
}

HostTensor Engine::read_tensor(std::string_view name, uint32_t replica) {
  const size_t tensor = index_named(executable_->tensors, name, "tensor");
  check_replica(replica);
  if (!has_values(executable_->tensors[tensor])) throw InputError("a timing-only run gives '{}' no value", name);
  const Device::Lease lease(*device_);
  return resident_ ? read_resident(tensor, replica) : values_[tensor][replica];
}

void Engine::write_tensor(std::string_view name, const HostTensor& value, std::optional<uint32_t> replica) {
  const size_t index = index_named(executable_->tensors, name, "tensor");
  const StoredTensor& tensor = executable_->tensors[index];
  check_replica(replica.value_or(0));
  if (tensor.folded)
    throw InputError("constants were worked out from '{}' while compiling; make it a variable to change it", name);
  const HostTensor narrow = value.narrowed_to(tensor.initial.type(), fmt::format("tensor '{}'", name));
  const Device::Lease lease(*device_);
  for (size_t copy = index; copy < values_.size(); ++copy) {
    const StoredTensor& other = executable_->tensors[copy];
    if (copy != index && (tensor.source < 0 || other.source != tensor.source)) continue;
    for (uint32_t target = 0; target < executable_->replicas; ++target) {
      if (replica.value_or(target) != target) continue;
      if (has_values(other)) check_present(narrow, fmt::format("'{}'", name), mode_);
      values_[copy][target] = narrow;
      if (resident_ && is_here(target) && has_values(other))
        Loader(*dma_, *executable_, target).write(other, loaded_value(other, narrow, mode_));
    }
  }
  dma_->flush();
}

void Engine::set_random_seed(uint32_t seed) {
  for (const StoredTensor& tensor : executable_->tensors) {
    if (!tensor.variable || !tensor.name.starts_with(random_state_name)) continue;
    write_tensor(tensor.name, {{DataType::int32, {}}, Blob::owning(std::vector{seed})});
  }
}

HostTensor Engine::read_remote(std::string_view buffer, int64_t row, uint32_t replica) {
  const size_t index = index_named(executable_->remote_buffers, buffer, "remote buffer");
  check_replica(replica);
  const Device::Lease lease(*device_);
  return remote_->read(index, replica, row);
}

void Engine::write_remote(std::string_view buffer, int64_t first_row, const HostTensor& rows,
                          std::optional<uint32_t> replica) {
  const size_t index = index_named(executable_->remote_buffers, buffer, "remote buffer");
  check_replica(replica.value_or(0));
  const Device::Lease lease(*device_);
  for (uint32_t target = 0; target < executable_->replicas; ++target) {
    if (replica.value_or(target) == target) remote_->write(index, target, first_row, rows);
  }
}

}  // namespace ipusim
