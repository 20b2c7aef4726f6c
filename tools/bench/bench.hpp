#pragma once

// Microbenchmarks: small programs whose time on the model compares with that on silicon.

#include <functional>

#include "compiler/tile_api/array.hpp"
#include "runtime/engine.hpp"
#include "spec/costs/costs.hpp"
#include "spec/isa/matrix.hpp"

namespace ipusim::bench {

/// A bench's options. Each kind reads its own.
struct Request {
  tiles::Location from;
  tiles::Location to;
  int64_t bytes = 4;
  /// Zero means those of one chip.
  int64_t tiles = 0;
  bool loaded = false;
  bool both_ways = false;
  bool to_host = false;
  bool triad = false;
  /// The format of a product's weights; see `product_form`.
  DataType type = DataType::float32;
  int64_t m = 1024, k = 1024, n = 1024;
  uint32_t replicas = 2;
};

/// An executable whose programs "1" and "2" repeat the work so many times.
struct Workload {
  Executable executable;
  /// Bytes, or else operations, of one repetition.
  double amount;
  bool flops = false;
  /// Whether what the runs left is right.
  std::function<bool(Engine&)> check;
  std::function<void(Engine&)> connect;
  /// Its `check` and `connect` allow for chips that are other ranks'.
  bool divisible = false;
};

/// Each throws InputError if the machine has no room for the request.
using Kind = Workload (*)(const Machine&, const Request&);
Workload transfer(const Machine& machine, const Request& request);
Workload broadcast(const Machine& machine, const Request& request);
Workload gather(const Machine& machine, const Request& request);
Workload scatter(const Machine& machine, const Request& request);
Workload all_to_all(const Machine& machine, const Request& request);
Workload permute(const Machine& machine, const Request& request);
Workload link(const Machine& machine, const Request& request);
Workload host(const Machine& machine, const Request& request);
Workload memory(const Machine& machine, const Request& request);
Workload flops(const Machine& machine, const Request& request);
Workload matmul(const Machine& machine, const Request& request);
Workload all_reduce(const Machine& machine, const Request& request);

struct Measurement {
  Cycles cycles;
  double seconds;
  double rate;
  /// "bytes_per_second" or "flops_per_second".
  const char* rate_name;
  Costs costs;
};

/// One repetition's time: what the second adds to a run. Throws ApplicationError if the data comes out wrong.
Measurement measure(Workload workload, const std::shared_ptr<Device>& device);

/// The quickest form for such weights. Its rows have the same format, or float16 if that is an integer. Throws
/// InputError if the instruction set has none.
const isa::MatrixForm& product_form(DataType weights);
/// Bytes that follow from the seed.
HostTensor noise(int64_t bytes, uint64_t seed);
/// Whole numbers from -1 to 1, whose products sum exactly.
HostTensor small_numbers(const TensorType& type, uint64_t seed);
/// The first so many tiles, going on to the next chips. Throws InputError if the machine has fewer.
std::vector<tiles::Location> first_tiles(const Machine& machine, int64_t count);

}  // namespace ipusim::bench
