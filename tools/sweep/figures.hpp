#pragma once

#include <array>

namespace ipusim::sweep {

/// A column of results.
struct Figure {
  const char* name;
  /// JSON pointers into the output of `ipusim run` and `ipusim bench`, or null.
  const char* in_run;
  const char* in_bench;
};

inline constexpr std::array figures = {
    Figure{"cycles", "/cycles/total", "/cycles"},
    Figure{"seconds", "/simulated_seconds", "/seconds"},
    Figure{"items_per_second", nullptr, nullptr},
    Figure{"bytes_per_second", nullptr, "/bytes_per_second"},
    Figure{"flops_per_second", nullptr, "/flops_per_second"},
    Figure{"compute_cycles", "/cycles/compute", nullptr},
    Figure{"exchange_cycles", "/cycles/exchange", nullptr},
    Figure{"sync_cycles", "/cycles/sync", nullptr},
    Figure{"host_cycles", "/cycles/host", nullptr},
    Figure{"exchange_bytes", "/exchange_bytes", nullptr},
    Figure{"max_tile_bytes", "/max_tile_bytes", nullptr},
    Figure{"tiles_used", "/tiles_used", nullptr},
    Figure{"chips_used", "/chips", nullptr},
    Figure{"batches_per_second", "/batches_per_second", nullptr},
    Figure{"latency_seconds", "/latency_seconds", nullptr},
};

}  // namespace ipusim::sweep
