/* Runs a saved executable through the C API, with no compiler linked in. Usage: embed PROGRAM.ipux
 * Float inputs count from 0, and others are zeros. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/c/ipusim.h"

static void check(ipusim_status status) {
  if (status == IPUSIM_OK) return;
  fprintf(stderr, "error: %s\n", ipusim_last_error());
  exit(1);
}

static int produce(void* context, void* item, size_t bytes) {
  const ipusim_stream_info* stream = context;
  for (size_t i = 0; i < bytes; ++i) ((char*)item)[i] = 0;
  for (size_t i = 0; stream->type == IPUSIM_FLOAT32 && i < bytes / sizeof(float); ++i) ((float*)item)[i] = (float)i;
  return 0;
}

static int consume(void* context, const void* item, size_t bytes) {
  const ipusim_stream_info* stream = context;
  printf("%s (%zu bytes):", stream->name, bytes);
  for (size_t i = 0; stream->type == IPUSIM_FLOAT32 && i < bytes / sizeof(float) && i < 6; ++i)
    printf(" %g", ((const float*)item)[i]);
  printf("\n");
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: embed PROGRAM.ipux\n");
    return 2;
  }
  ipusim_executable* executable = NULL;
  ipusim_device* device = NULL;
  ipusim_engine* engine = NULL;
  check(ipusim_executable_load(argv[1], &executable));
  check(ipusim_device_open_for(executable, 0, &device));
  check(ipusim_engine_create(executable, device, &engine));

  ipusim_stream_info* streams = calloc(ipusim_executable_streams(executable), sizeof(ipusim_stream_info));
  for (size_t i = 0; i < ipusim_executable_streams(executable); ++i) {
    ipusim_stream_info* stream = &streams[i];
    check(ipusim_executable_stream(executable, i, stream));
    for (uint32_t replica = 0; replica < (stream->broadcast ? 1 : ipusim_executable_replicas(executable)); ++replica) {
      check(stream->to_host ? ipusim_connect_consumer(engine, stream->name, replica, consume, stream)
                            : ipusim_connect_producer(engine, stream->name, replica, produce, stream, 1));
    }
  }

  ipusim_cycles cycles;
  check(ipusim_run(engine, NULL, &cycles));
  printf("%" PRId64 " cycles\n", cycles.total);

  ipusim_engine_free(engine);
  ipusim_device_free(device);
  ipusim_executable_free(executable);
  free(streams);
  return 0;
}
