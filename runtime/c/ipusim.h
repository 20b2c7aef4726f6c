#ifndef IPUSIM_H
#define IPUSIM_H

/// @file
/// The runtime's interface for C and other languages. Link `ipusim_runtime`; docs/embedding.md is the manual.
///
/// A call that fails changes none of its outputs, and `ipusim_last_error` says why. Handles may be freed in any order,
/// but an engine may not be freed from its own callbacks. Freeing NULL does nothing. Data is dense and row-major, in
/// the device's types.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A compiled set of programs, loaded from an .ipux file.
typedef struct ipusim_executable ipusim_executable;
/// An attached IPU, which several engines may share.
typedef struct ipusim_device ipusim_device;
/// An executable on a device, with its stream connections and variables.
typedef struct ipusim_engine ipusim_engine;

/// The result of a call.
typedef enum {
  IPUSIM_OK,
  IPUSIM_APPLICATION_ERROR,    ///< The program failed. The engine can run again.
  IPUSIM_INPUT_ERROR,          ///< A file or argument is wrong.
  IPUSIM_UNRECOVERABLE_ERROR,  ///< The device is gone, or another unexpected error occurred.
  IPUSIM_RECOVERABLE_ERROR,    ///< `ipusim_recovery_action` says what it takes, and `ipusim_device_recover` does that.
  IPUSIM_CANCELLED,            ///< `ipusim_cancel` ended the run.
} ipusim_status;

/// The type of a stream's items. Streams of int64, float64 and int4 carry int32, float32 and int8.
typedef enum {
  IPUSIM_FLOAT32,
  IPUSIM_FLOAT16,
  IPUSIM_INT32,
  IPUSIM_BOOL,
  IPUSIM_INT8,
  IPUSIM_UINT8,
  IPUSIM_BFLOAT16 = 8,
  IPUSIM_FLOAT8_E4M3,  ///< It has no infinities: ONNX and ml_dtypes call it E4M3FN.
  IPUSIM_FLOAT8_E5M2,
} ipusim_type;

/// The description of a stream. Its pointers are valid while the executable is.
typedef struct {
  const char* name;
  ipusim_type type;
  size_t rank;
  const int64_t* shape;
  size_t item_bytes;
  int to_host;
  int broadcast;  ///< Connect it for replica 0 only.
} ipusim_stream_info;

/// The simulated cycles of a run, in total and by phase.
typedef struct {
  int64_t total, compute, exchange, sync, host;
} ipusim_cycles;

/// Returns the message of this thread's last failure. It is valid until the thread's next failure.
const char* ipusim_last_error(void);
/// Returns the recovery that this thread's last failure needs, such as "IPU_RESET", or "" if it was not a recoverable
/// error. It is valid until the thread's next failure.
const char* ipusim_recovery_action(void);

/// Reads an .ipux file. The caller frees the result with `ipusim_executable_free`.
ipusim_status ipusim_executable_load(const char* path, ipusim_executable** executable);
void ipusim_executable_free(ipusim_executable* executable);
/// Returns the number of replicas, or 0 for NULL.
uint32_t ipusim_executable_replicas(const ipusim_executable* executable);
/// Returns the number of streams, or 0 for NULL.
size_t ipusim_executable_streams(const ipusim_executable* executable);
/// Describes the stream at `index`, which must be less than `ipusim_executable_streams`.
ipusim_status ipusim_executable_stream(const ipusim_executable* executable, size_t index, ipusim_stream_info* info);

/// Starts a private simulated device, which the caller frees with `ipusim_device_free`. `machine` is a shipped
/// machine's name or a YAML file, and `chips` is used only if that leaves the number open. With 0 `threads`, it
/// simulates on all cores.
ipusim_status ipusim_device_open(const char* machine, uint32_t chips, int threads, ipusim_device** device);
/// Starts a private simulated device of the machine that an executable was compiled for.
ipusim_status ipusim_device_open_for(const ipusim_executable* executable, int threads, ipusim_device** device);
/// Attaches to a device that `ipusim serve` runs.
ipusim_status ipusim_device_connect(const char* socket_path, ipusim_device** device);
void ipusim_device_free(ipusim_device* device);
/// Resets a device after IPUSIM_RECOVERABLE_ERROR. `action` is as `ipusim_recovery_action` gave it. Every action but
/// "LINK_RESET" puts variables back as the host last wrote them.
ipusim_status ipusim_device_recover(ipusim_device* device, const char* action);
/// Injects one hardware fault or a list of them, written in YAML as docs/faults.md describes.
ipusim_status ipusim_device_inject(ipusim_device* device, const char* faults);

/// Creates an engine, which keeps the executable and the device alive. The caller frees it with `ipusim_engine_free`.
ipusim_status ipusim_engine_create(const ipusim_executable* executable, ipusim_device* device, ipusim_engine** engine);
/// Cancels and awaits any run, and frees the engine.
void ipusim_engine_free(ipusim_engine* engine);

/// Connects a host-to-device stream to a buffer, which must outlive the connection. The buffer holds one item, or a
/// ring of several that are read in turn.
ipusim_status ipusim_connect_input(ipusim_engine* engine, const char* stream, uint32_t replica, const void* buffer,
                                   size_t bytes);
/// Connects a device-to-host stream to a buffer, under the same rules as `ipusim_connect_input`.
ipusim_status ipusim_connect_output(ipusim_engine* engine, const char* stream, uint32_t replica, void* buffer,
                                    size_t bytes);

/// Fills one item and returns 0, or returns 1 at the end of the stream. Any other result fails the run.
typedef int (*ipusim_producer)(void* context, void* item, size_t bytes);
/// Takes one item and returns 0. Any other result fails the run.
typedef int (*ipusim_consumer)(void* context, const void* item, size_t bytes);
/// Connects a host-to-device stream to a callback, which is given `context`. With `prefetch`, the producer is called as
/// early as the stream's depth allows, and must not wait for the device.
ipusim_status ipusim_connect_producer(ipusim_engine* engine, const char* stream, uint32_t replica,
                                      ipusim_producer producer, void* context, int prefetch);
/// Connects a device-to-host stream to a callback, which is given `context`.
ipusim_status ipusim_connect_consumer(ipusim_engine* engine, const char* stream, uint32_t replica,
                                      ipusim_consumer consumer, void* context);

/// Runs the named program, or with NULL the first, and returns when it has finished. `cycles` may be NULL.
ipusim_status ipusim_run(ipusim_engine* engine, const char* program, ipusim_cycles* cycles);
/// Makes the present run return IPUSIM_CANCELLED. Call it from another thread.
ipusim_status ipusim_cancel(ipusim_engine* engine);

/// Reads a weight or variable of one replica. `bytes` must be its size.
ipusim_status ipusim_read_tensor(ipusim_engine* engine, const char* name, uint32_t replica, void* data, size_t bytes);
/// Writes a weight or variable of one replica. `bytes` must be its size.
ipusim_status ipusim_write_tensor(ipusim_engine* engine, const char* name, uint32_t replica, const void* data,
                                  size_t bytes);
/// Reads one row of a replica's remote buffer. `bytes` must be the row's size.
ipusim_status ipusim_read_remote(ipusim_engine* engine, const char* name, uint32_t replica, int64_t row, void* data,
                                 size_t bytes);
/// Writes one row of a replica's remote buffer. `bytes` must be the row's size.
ipusim_status ipusim_write_remote(ipusim_engine* engine, const char* name, uint32_t replica, int64_t row,
                                  const void* data, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
