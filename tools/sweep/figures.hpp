#pragma once

#include <array>

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// A column of results.
struct Figure {
  const char* name;
  /// JSON pointers into the output of `ipusim run` and `ipusim bench`, or null if that has no such figure. A PyTorch
  /// workload's output has the form of `run`'s.
  const char* in_run;
  const char* in_bench;
  /// As an objective, it is better when it is larger.
  bool is_maximised = false;

  [[nodiscard]] const char* place_for(Workload workload) const {
    return workload == Workload::bench ? in_bench : in_run;
  }
};

inline constexpr std::array figures = {
    Figure{"cycles", "/cycles/total", "/cycles"},
    Figure{"seconds", "/simulated_seconds", "/seconds"},
    Figure{"items_per_second", "/items_per_second", nullptr, true},
    Figure{"bytes_per_second", nullptr, "/bytes_per_second", true},
    Figure{"flops_per_second", nullptr, "/flops_per_second", true},
    Figure{"compute_cycles", "/cycles/compute", nullptr},
    Figure{"exchange_cycles", "/cycles/exchange", nullptr},
    Figure{"sync_cycles", "/cycles/sync", nullptr},
    Figure{"host_cycles", "/cycles/host", nullptr},
    Figure{"exchange_bytes", "/exchange_bytes", nullptr},
    Figure{"max_tile_bytes", "/max_tile_bytes", nullptr},
    Figure{"tiles_used", "/tiles_used", nullptr},
    Figure{"chips_used", "/chips", nullptr},
    Figure{"batches_per_second", "/batches_per_second", nullptr, true},
    Figure{"latency_seconds", "/latency_seconds", nullptr},
    Figure{"area_mm2", "/area_mm2/total", "/area_mm2/total"},
    Figure{"watts", "/watts", "/watts"},
    Figure{"chip_watts", "/chip_watts", "/chip_watts"},
    Figure{"energy_per_item", "/energy_per_item", nullptr},
    Figure{"energy", "/energy/total", "/energy/total"},
    Figure{"energy_matrix", "/energy/matrix", "/energy/matrix"},
    Figure{"energy_vector", "/energy/vector", "/energy/vector"},
    Figure{"energy_scalar", "/energy/scalar", "/energy/scalar"},
    Figure{"energy_control", "/energy/control", "/energy/control"},
    Figure{"energy_memory", "/energy/memory", "/energy/memory"},
    Figure{"energy_exchange", "/energy/exchange", "/energy/exchange"},
    Figure{"energy_links", "/energy/links", "/energy/links"},
    Figure{"energy_host", "/energy/host", "/energy/host"},
    Figure{"energy_streaming_memory", "/energy/streaming_memory", "/energy/streaming_memory"},
    Figure{"energy_idle", "/energy/idle", "/energy/idle"},
};

}  // namespace ipusim::sweep
