#include "runtime/c/ipusim.h"

#include "runtime/engine.hpp"
#include "spec/machine/reader.hpp"
#include "support/bytes.hpp"
#include "support/internal_error.hpp"
#include "support/named.hpp"

using namespace ipusim;

struct ipusim_executable {
  std::shared_ptr<const Executable> shared;
};
struct ipusim_device {
  std::shared_ptr<Device> shared;
};
struct ipusim_engine : Engine {
  using Engine::Engine;
};

namespace {

static_assert(IPUSIM_UINT8 == static_cast<int>(DataType::uint8));
static_assert(IPUSIM_BFLOAT16 == static_cast<int>(DataType::bfloat16));
static_assert(IPUSIM_FLOAT8_E4M3 == static_cast<int>(DataType::float8_e4m3));
static_assert(IPUSIM_FLOAT8_E5M2 == static_cast<int>(DataType::float8_e5m2));

thread_local std::string last_error;
thread_local std::string_view last_action;

ipusim_status failure(ipusim_status status, const std::exception& error, std::string_view action = "") {
  last_error = error.what();
  last_action = action;
  return status;
}

/// `function` is that of the API.
template <typename Action>
ipusim_status guarded(const char* function, Action action) {
  try {
    during(fmt::format("calling {}", function), action);
    return IPUSIM_OK;
  } catch (const Cancelled& error) {
    return failure(IPUSIM_CANCELLED, error);
  } catch (const ApplicationError& error) {
    return failure(IPUSIM_APPLICATION_ERROR, error);
  } catch (const InputError& error) {
    return failure(IPUSIM_INPUT_ERROR, error);
  } catch (const RecoverableError& error) {
    return failure(IPUSIM_RECOVERABLE_ERROR, error, name_of(error.recovery_action()));
  } catch (const std::exception& error) {
    return failure(IPUSIM_UNRECOVERABLE_ERROR, error);
  }
}

template <typename Pointer>
Pointer given(Pointer pointer) {
  if (pointer == nullptr) throw InputError("an argument is NULL");
  return pointer;
}

/// Sets `*handle` to what `make` returns.
template <typename Handle, typename Make>
ipusim_status create(const char* function, Handle** handle, Make make) {
  return guarded(function, [&] {
    Handle*& result = *given(handle);
    result = make();
  });
}

ipusim_device* open_device(Machine machine, uint32_t chips, int threads) {
  if (chips > max_chips || threads < 0) throw InputError("there cannot be {} chips and {} threads", chips, threads);
  if (machine.chips == 0) machine.chips = chips;
  return new ipusim_device{Device::open(machine, threads)};
}

std::span<const std::byte> bytes_at(const void* data, size_t bytes) {
  return {static_cast<const std::byte*>(bytes > 0 ? given(data) : data), bytes};
}
std::span<std::byte> bytes_at(void* data, size_t bytes) {
  return {static_cast<std::byte*>(bytes > 0 ? given(data) : data), bytes};
}

HostTensor tensor_of(const TensorType& type, std::span<const std::byte> bytes) {
  return {type, Blob::owning(std::vector(bytes.begin(), bytes.end()))};
}

void copy_out(const HostTensor& tensor, std::span<std::byte> bytes) {
  if (bytes.size() != tensor.bytes().size())
    throw InputError("{} takes {} bytes, not {}", to_string(tensor.type()), tensor.bytes().size(), bytes.size());
  copy_bytes(tensor.bytes(), bytes);
}

}  // namespace

const char* ipusim_last_error() { return last_error.c_str(); }
const char* ipusim_recovery_action() { return last_action.empty() ? "" : last_action.data(); }

ipusim_status ipusim_executable_load(const char* path, ipusim_executable** executable) {
  return create(__func__, executable,
                [&] { return new ipusim_executable{std::make_shared<Executable>(load_executable(given(path)))}; });
}

void ipusim_executable_free(ipusim_executable* executable) { delete executable; }
uint32_t ipusim_executable_replicas(const ipusim_executable* executable) {
  return executable != nullptr ? executable->shared->replicas : 0;
}
size_t ipusim_executable_streams(const ipusim_executable* executable) {
  return executable != nullptr ? executable->shared->streams.size() : 0;
}

ipusim_status ipusim_executable_stream(const ipusim_executable* executable, size_t index, ipusim_stream_info* info) {
  return guarded(__func__, [&] {
    if (index >= ipusim_executable_streams(given(executable))) throw InputError("there is no stream {}", index);
    const StreamInfo& stream = executable->shared->streams[index];
    const TensorType type = stream.device_type();
    *given(info) = {stream.name.c_str(),      static_cast<ipusim_type>(type.type), type.shape.size(),
                    stream.type.shape.data(), static_cast<size_t>(type.bytes()),   stream.to_host,
                    stream.broadcast};
  });
}

ipusim_status ipusim_device_open(const char* machine, uint32_t chips, int threads, ipusim_device** device) {
  return create(__func__, device, [&] { return open_device(load_machine(given(machine)), chips, threads); });
}

ipusim_status ipusim_device_open_for(const ipusim_executable* executable, int threads, ipusim_device** device) {
  return create(__func__, device, [&] {
    const Executable& compiled = *given(executable)->shared;
    return open_device(compiled.machine, compiled.total_chips(), threads);
  });
}

ipusim_status ipusim_device_connect(const char* socket_path, ipusim_device** device) {
  return create(__func__, device, [&] { return new ipusim_device{Device::connect(given(socket_path))}; });
}

ipusim_status ipusim_device_recover(ipusim_device* device, const char* action) {
  return guarded(__func__, [&] { given(device)->shared->recover(recovery_action_named(given(action))); });
}

ipusim_status ipusim_device_inject(ipusim_device* device, const char* faults) {
  return guarded(__func__, [&] {
    for (const InjectedFault& fault : parse_faults(given(faults), "the fault")) given(device)->shared->inject(fault);
  });
}

void ipusim_device_free(ipusim_device* device) { delete device; }

ipusim_status ipusim_engine_create(const ipusim_executable* executable, ipusim_device* device, ipusim_engine** engine) {
  return create(__func__, engine, [&] { return new ipusim_engine(given(executable)->shared, given(device)->shared); });
}

void ipusim_engine_free(ipusim_engine* engine) { delete engine; }

ipusim_status ipusim_connect_input(ipusim_engine* engine, const char* stream, uint32_t replica, const void* buffer,
                                   size_t bytes) {
  return guarded(__func__,
                 [&] { given(engine)->connect(given(stream), replica, ring_source(bytes_at(buffer, bytes))); });
}

ipusim_status ipusim_connect_output(ipusim_engine* engine, const char* stream, uint32_t replica, void* buffer,
                                    size_t bytes) {
  return guarded(__func__, [&] { given(engine)->connect(given(stream), replica, ring_sink(bytes_at(buffer, bytes))); });
}

ipusim_status ipusim_connect_producer(ipusim_engine* engine, const char* stream, uint32_t replica,
                                      ipusim_producer producer, void* context, int prefetch) {
  return guarded(__func__, [&] {
    const auto produce = [call = given(producer), context](std::span<std::byte> item) {
      const int result = call(context, item.data(), item.size());
      if (result != 0 && result != 1) throw Error("its producer returned {}", result);
      return result == 0;
    };
    given(engine)->connect(given(stream), replica, callback_source(produce, prefetch != 0));
  });
}

ipusim_status ipusim_connect_consumer(ipusim_engine* engine, const char* stream, uint32_t replica,
                                      ipusim_consumer consumer, void* context) {
  return guarded(__func__, [&] {
    const auto consume = [call = given(consumer), context](std::span<const std::byte> item) {
      if (const int result = call(context, item.data(), item.size()); result != 0)
        throw Error("its consumer returned {}", result);
    };
    given(engine)->connect(given(stream), replica, callback_sink(consume));
  });
}

ipusim_status ipusim_run(ipusim_engine* engine, const char* program, ipusim_cycles* cycles) {
  return guarded(__func__, [&] {
    const RunCounters run = given(engine)->run(program != nullptr ? program : "");
    if (cycles != nullptr)
      *cycles = {run.total().value, run.compute.value, run.exchange.value, run.sync.value, run.host.value};
  });
}

ipusim_status ipusim_cancel(ipusim_engine* engine) {
  return guarded(__func__, [&] { given(engine)->cancel(); });
}

ipusim_status ipusim_read_tensor(ipusim_engine* engine, const char* name, uint32_t replica, void* data, size_t bytes) {
  return guarded(__func__, [&] { copy_out(given(engine)->read_tensor(given(name), replica), bytes_at(data, bytes)); });
}

ipusim_status ipusim_write_tensor(ipusim_engine* engine, const char* name, uint32_t replica, const void* data,
                                  size_t bytes) {
  return guarded(__func__, [&] {
    const auto& tensors = given(engine)->executable().tensors;
    engine->write_tensor(
        given(name),
        tensor_of(tensors[index_named(tensors, given(name), "tensor")].initial.type(), bytes_at(data, bytes)), replica);
  });
}

ipusim_status ipusim_read_remote(ipusim_engine* engine, const char* name, uint32_t replica, int64_t row, void* data,
                                 size_t bytes) {
  return guarded(__func__,
                 [&] { copy_out(given(engine)->read_remote(given(name), row, replica), bytes_at(data, bytes)); });
}

ipusim_status ipusim_write_remote(ipusim_engine* engine, const char* name, uint32_t replica, int64_t row,
                                  const void* data, size_t bytes) {
  return guarded(__func__, [&] {
    const auto& buffers = given(engine)->executable().remote_buffers;
    engine->write_remote(
        given(name), row,
        tensor_of(buffers[index_named(buffers, given(name), "remote buffer")].row, bytes_at(data, bytes)), replica);
  });
}
