#ifndef IPUSIM_H
#define IPUSIM_H

/* The runtime, for C and other languages; docs/embedding.md is the manual. Link `ipusim_runtime`.
 *
 * A call that fails changes none of its outputs, and `ipusim_last_error` says why. Handles may be freed in any order,
 * though an engine not from its own callbacks,
 * and freeing NULL does nothing. Data is dense and row-major, in the device's types. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipusim_executable ipusim_executable;
typedef struct ipusim_device ipusim_device;
typedef struct ipusim_engine ipusim_engine;

typedef enum {
  IPUSIM_OK,
  IPUSIM_APPLICATION_ERROR, /* The program failed. The engine can run again. */
  IPUSIM_INPUT_ERROR,       /* A file or argument is wrong. */
  IPUSIM_UNRECOVERABLE_ERROR,
  IPUSIM_RECOVERABLE_ERROR, /* `ipusim_recovery_action` says what it takes, and `ipusim_device_recover` does that. */
  IPUSIM_CANCELLED,
} ipusim_status;

/* The type of a stream's items. Streams of int64, float64 and int4 carry int32, float32 and int8. */
typedef enum {
  IPUSIM_FLOAT32,
  IPUSIM_FLOAT16,
  IPUSIM_INT32,
  IPUSIM_BOOL,
  IPUSIM_INT8,
  IPUSIM_UINT8,
  IPUSIM_BFLOAT16 = 8,
  IPUSIM_FLOAT8_E4M3, /* It has no infinities: ONNX and ml_dtypes call it E4M3FN. */
  IPUSIM_FLOAT8_E5M2,
} ipusim_type;

/* Its pointers are valid while the executable is. */
typedef struct {
  const char* name;
  ipusim_type type;
  size_t rank;
  const int64_t* shape;
  size_t item_bytes;
  int to_host;
  int broadcast; /* Connect it for replica 0 only. */
} ipusim_stream_info;

typedef struct {
  int64_t total, compute, exchange, sync, host;
} ipusim_cycles;

/* Both are for this thread's last failure, and are valid until its next. The action is "IPU_RESET", for one, or "". */
const char* ipusim_last_error(void);
const char* ipusim_recovery_action(void);

ipusim_status ipusim_executable_load(const char* path, ipusim_executable** executable);
void ipusim_executable_free(ipusim_executable* executable);
uint32_t ipusim_executable_replicas(const ipusim_executable* executable);
size_t ipusim_executable_streams(const ipusim_executable* executable);
ipusim_status ipusim_executable_stream(const ipusim_executable* executable, size_t index, ipusim_stream_info* info);

/* Starts a private device: a shipped machine or a YAML file, with `chips` if it leaves them open. 0 threads is all
 * cores. */
ipusim_status ipusim_device_open(const char* machine, uint32_t chips, int threads, ipusim_device** device);
/* The same, with the machine that an executable was compiled for. */
ipusim_status ipusim_device_open_for(const ipusim_executable* executable, int threads, ipusim_device** device);
/* Attaches to `ipusim serve`. */
ipusim_status ipusim_device_connect(const char* socket_path, ipusim_device** device);
void ipusim_device_free(ipusim_device* device);
/* `action` is as `ipusim_recovery_action` gave it. All but "LINK_RESET" put variables back as the host last wrote
 * them. */
ipusim_status ipusim_device_recover(ipusim_device* device, const char* action);
/* One fault or a list of them, in YAML. */
ipusim_status ipusim_device_inject(ipusim_device* device, const char* faults);

ipusim_status ipusim_engine_create(const ipusim_executable* executable, ipusim_device* device, ipusim_engine** engine);
void ipusim_engine_free(ipusim_engine* engine);

/* A buffer holds one item or a ring of several, and must outlive the connection. */
ipusim_status ipusim_connect_input(ipusim_engine* engine, const char* stream, uint32_t replica, const void* buffer,
                                   size_t bytes);
ipusim_status ipusim_connect_output(ipusim_engine* engine, const char* stream, uint32_t replica, void* buffer,
                                    size_t bytes);

/* Fills or takes one item. It returns 0 if it did; an input may return 1 at its end; anything else fails the run. */
typedef int (*ipusim_producer)(void* context, void* item, size_t bytes);
typedef int (*ipusim_consumer)(void* context, const void* item, size_t bytes);
/* With `prefetch`, the producer is called as early as the stream's depth allows, and must not wait for the device. */
ipusim_status ipusim_connect_producer(ipusim_engine* engine, const char* stream, uint32_t replica,
                                      ipusim_producer producer, void* context, int prefetch);
ipusim_status ipusim_connect_consumer(ipusim_engine* engine, const char* stream, uint32_t replica,
                                      ipusim_consumer consumer, void* context);

/* Runs a program, or with NULL the first. `cycles` may be NULL. */
ipusim_status ipusim_run(ipusim_engine* engine, const char* program, ipusim_cycles* cycles);
/* From another thread: makes the present run return IPUSIM_CANCELLED. */
ipusim_status ipusim_cancel(ipusim_engine* engine);

/* A weight or variable, or one row of a remote buffer. `bytes` must be its size. */
ipusim_status ipusim_read_tensor(ipusim_engine* engine, const char* name, uint32_t replica, void* data, size_t bytes);
ipusim_status ipusim_write_tensor(ipusim_engine* engine, const char* name, uint32_t replica, const void* data,
                                  size_t bytes);
ipusim_status ipusim_read_remote(ipusim_engine* engine, const char* name, uint32_t replica, int64_t row, void* data,
                                 size_t bytes);
ipusim_status ipusim_write_remote(ipusim_engine* engine, const char* name, uint32_t replica, int64_t row,
                                  const void* data, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
