// How an engine saves a run, and goes on with a saved one.

#include "runtime/device/checkpoint_file.hpp"
#include "runtime/engine.hpp"
#include "runtime/executable/executable_format.hpp"
#include "runtime/remote/remote_buffers.hpp"
#include "runtime/streams/stream_pump.hpp"

namespace ipusim {

/// Variables are left out, since a checkpoint is there to bring theirs back.
uint64_t Engine::identity_of(size_t program) const {
  std::vector<uint64_t> sums = {program, static_cast<uint64_t>(mode_), executable_->replicas, remote_->start(),
                                format::checksum(executable_->code.bytes())};
  const auto add = [&](const HostTensor& value) {
    sums.push_back(value.is_absent() ? 0 : format::checksum(value.bytes()));
  };
  for (const Blob& image : executable_->tile_images) sums.push_back(format::checksum(image.bytes()));
  for (size_t tensor = 0; tensor < values_.size(); ++tensor) {
    if (!executable_->tensors[tensor].variable) std::ranges::for_each(values_[tensor], add);
  }
  for (const RemoteBufferInfo& buffer : executable_->remote_buffers) {
    if (buffer.initial) add(*buffer.initial);
  }
  return format::checksum(std::as_bytes(std::span(sums)));
}

void Engine::save(size_t program, const RunOptions& options, StreamJournal& journal) {
  pump_->service();
  pump_->record_into(nullptr);
  checkpoint::save_and_resume(*device_, *dma_, options.checkpoints,
                              {identity_of(program), [&](Archive& archive) { archive(journal); }});
  journal = {};
}

void Engine::restore(size_t program, const RunOptions& options, RunWatch& watch, StreamJournal& journal) {
  const std::string& path = options.checkpoints.restore;
  if (options.trace) throw InputError("a restored run cannot be profiled, since a checkpoint has no trace");
  if (remote_->has_neighbours()) throw InputError("restoring {} would overwrite another engine's remote buffers", path);
  checkpoint::Restorer restorer(path, device_->machine(),
                                {identity_of(program), [&](Archive& archive) { archive(journal); }});
  try {
    pump_->replay(journal);
  } catch (const InputError& error) {
    throw InputError("cannot restore {}: {}", path, error.what());
  }
  throw_if_stopped(watch, options);
  // If the device refuses its part, the variables are still what they were.
  evict();
  prepare_tiles();
  set_tables();
  pump_->service();
  std::move(restorer).start(*device_, *dma_, options.limit);
  resident_ = booted_ = true;
}

}  // namespace ipusim
