// Drives the pins of designs/ipu_sync.sv.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "sim/rtl/handshake.hpp"
#include "sim/rtl/shipped_transactors.hpp"

namespace ipusim::rtl {
namespace {

class SyncTransactor : public Transactor<SyncRequest> {
 public:
  explicit SyncTransactor(Bench& bench) : bench_(bench) {
    if (const int64_t most = int64_t{1} << last_tile_.width; bench.setting("chip.tiles") > most)
      bench.fail(fmt::format("the design has room for {} tiles, and chip.tiles is more", most));
    bench.input("cfg_tiles_per_column", 14).set(bench.setting("chip.tiles_per_column"));
    bench.input("cfg_base_cycles", 17).set(bench.setting("sync.base_cycles"));
    bench.input("cfg_column_cycles", 10).set(bench.setting("sync.column_cycles"));
  }

  Response transact(const SyncRequest& request) override {
    if (request.starts_tiles != 0) {
      tiles_ = request.starts_tiles;
      last_tile_.set(tiles_ - 1);
      bench_.reset("clk", "rst_n", false);
      quiet_from_ = {};
    }
    enrol(request.arrivals);
    Response response = await_release();
    take_woken_tiles(response.data);
    return response;
  }

 private:
  void enrol(std::span<const sim::SyncArrival> arrivals) {
    end_.set(0);
    for (const sim::SyncArrival& arrival : arrivals) {
      const uint64_t set = arrival.set % sim::tile_sets;
      quiet_from_[set] = std::max(quiet_from_[set], arrival.time.value);
      tile_.set(arrival.tile.value);
      skip_.set(arrival.syncs_to_skip);
      set_.set(set);
      enrol_.send("enrol_ready");
    }
    end_.set(1);
    enrol_.send("enrol_ready");
  }

  /// Only here does the design's clock keep the chip's time.
  Response await_release() {
    bench_.progress("release_valid");
    const auto [first, last] = std::ranges::minmax(quiet_from_);
    int64_t cycle = first;
    while (true) {
      quiet_.set((cycle >= quiet_from_[0] ? 1 : 0) | (cycle >= quiet_from_[1] ? 2 : 0));
      bench_.settle();
      if (release_.offered()) break;
      if (waiting_.high() && cycle < last) {
        cycle = last;
      } else {
        bench_.tick();
        ++cycle;
      }
    }
    const auto sets = static_cast<uint32_t>(sets_.get());
    release_.send("the release's handshake");
    quiet_.set(0);
    for (uint32_t set = 0; set < sim::tile_sets; ++set) {
      if ((sets >> set & 1) != 0) quiet_from_[set] = cycle;
    }
    return {cycle, {sets}};
  }

  void take_woken_tiles(std::vector<uint32_t>& data) {
    bench_.progress("done");
    for (bool done = false; !done; bench_.tick()) {
      wake_.offer(true);
      bench_.settle();
      done = done_.high();
      if (!wake_.passes()) continue;
      if (data.size() > tiles_) bench_.fail(fmt::format("it wakes more tiles than the {} active ones", tiles_));
      data.push_back(woken_.get());
      bench_.progress("done");
    }
    wake_.offer(false);
  }

  Bench& bench_;
  Pin last_tile_ = bench_.input("cfg_last_tile");
  Handshake enrol_{bench_, "enrol", Handshake::into_design};
  Pin end_ = bench_.input("enrol_end", 1);
  Pin tile_ = bench_.input("enrol_tile", last_tile_.width);
  Pin skip_ = bench_.input("enrol_skip", 32);
  Pin set_ = bench_.input("enrol_set", 1);
  Pin quiet_ = bench_.input("quiet", 2);
  Pin waiting_ = bench_.output("waiting", 1);
  Handshake release_{bench_, "release", Handshake::out_of_design};
  Pin sets_ = bench_.output("release_sets", 2);
  Handshake wake_{bench_, "wake", Handshake::out_of_design};
  Pin woken_ = bench_.output("wake_tile", last_tile_.width);
  Pin done_ = bench_.output("done", 1);

  uint32_t tiles_ = 0;
  /// When the last tile of each set stopped.
  std::array<int64_t, sim::tile_sets> quiet_from_{};
};

}  // namespace

std::unique_ptr<Transactor<SyncRequest>> make_sync_transactor(Bench& bench) {
  return std::make_unique<SyncTransactor>(bench);
}

}  // namespace ipusim::rtl
