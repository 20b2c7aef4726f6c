// Drives the pins of designs/ipu_exchange_port.sv.

#include <fmt/format.h>

#include <algorithm>

#include "sim/rtl/handshake.hpp"
#include "sim/rtl/shipped_transactors.hpp"

namespace ipusim::rtl {
namespace {

constexpr uint32_t beat_bytes = exchange_beat_bytes;

class ExchangeTransactor : public Transactor<ExchangeRequest> {
 public:
  ExchangeTransactor(Bench& bench, uint32_t version) : bench_(bench) {
    const int64_t width = bench.setting("exchange.bytes_per_cycle");
    if (width > beat_bytes)
      bench.fail(fmt::format("its pins carry {} bytes, and exchange.bytes_per_cycle is more", beat_bytes));
    bench.input("cfg_bytes_per_cycle", 5).set(width);
    if (version >= 2) {
      // The port is given no broadcast if those are too wide for its pins.
      const int64_t broadcast_width = width * bench.setting("exchange.broadcast_factor");
      bench.input("cfg_broadcast_bytes_per_cycle", 5).set(std::min<int64_t>(broadcast_width, beat_bytes));
    }
    bench.input("cfg_descriptor_cycles", 10).set(bench.setting("exchange.descriptor_cycles"));
    bench.reset("clk", "rst_n", false);
  }

  Response transact(const ExchangeRequest& request) override {
    for (const uint32_t word : request.descriptor) {
      word_.set(word);
      descriptor_.send("desc_ready");
    }
    bench_.progress("done");
    // The last beat leaves the port's register in the next descriptor's first cycle.
    Response response{.time = -1};
    response.data.reserve(request.message.size());
    auto unread =
        std::span(request.message).first(isa::writes_tile(request.decoded().kind) ? request.message.size() : 0);
    for (bool done = false; !done; ++response.time) {
      std::ranges::copy(unread.first(std::min<size_t>(unread.size(), beat_bytes)), rx_data_.bytes.begin());
      rx_.offer(!unread.empty());
      for (Handshake* channel : {&read_, &tx_, &write_}) channel->offer(true);
      bench_.settle();
      if (read_.passes()) read_memory(request);
      if (rx_.passes()) unread = unread.subspan(std::min(unread.size(), length_on(rx_bytes_)));
      take_beats(response.data, request.message.size());
      done = done_.high();
      bench_.tick();
    }
    for (Handshake* channel : {&read_, &tx_, &rx_, &write_}) channel->offer(false);
    return response;
  }

 private:
  [[nodiscard]] size_t length_on(const Pin& pin) const {
    if (pin.get() < 1 || pin.get() > beat_bytes) bench_.fail(fmt::format("{} is {} in a beat", pin.name, pin.get()));
    return pin.get();
  }

  void read_memory(const ExchangeRequest& request) {
    if (!request.read(read_address_.get(), read_data_.bytes.first(length_on(read_bytes_))))
      bench_.fail(fmt::format("it reads outside tile memory, at {:#x}", read_address_.get()));
    bench_.settle();
  }

  void take_beats(std::vector<uint32_t>& data, size_t most) {
    const size_t before = data.size();
    if (tx_.passes()) {
      for (const std::byte byte : tx_data_.bytes.first(length_on(tx_bytes_)))
        data.push_back(std::to_integer<uint32_t>(byte));
    }
    if (write_.passes()) {
      uint32_t address = write_address_.get();
      for (const std::byte byte : write_data_.bytes.first(length_on(write_bytes_)))
        data.push_back(ExchangeRequest::written_byte(address++, byte));
    }
    if (data.size() > most) bench_.fail(fmt::format("it moves more than the descriptor's {} bytes", most));
    if (data.size() > before) bench_.progress("done");
  }

  Bench& bench_;
  Handshake descriptor_{bench_, "desc", Handshake::into_design};
  Pin word_ = bench_.input("desc_word", 32);
  Handshake read_{bench_, "rd", Handshake::out_of_design};
  Pin read_address_ = bench_.output("rd_address", 24);
  Pin read_bytes_ = bench_.output("rd_bytes", 5);
  Pin read_data_ = bench_.input("rd_data", 8 * beat_bytes);
  Handshake tx_{bench_, "tx", Handshake::out_of_design};
  Pin tx_bytes_ = bench_.output("tx_bytes", 5);
  Pin tx_data_ = bench_.output("tx_data", 8 * beat_bytes);
  Handshake rx_{bench_, "rx", Handshake::into_design};
  Pin rx_bytes_ = bench_.output("rx_bytes", 5);
  Pin rx_data_ = bench_.input("rx_data", 8 * beat_bytes);
  Handshake write_{bench_, "wr", Handshake::out_of_design};
  Pin write_address_ = bench_.output("wr_address", 24);
  Pin write_bytes_ = bench_.output("wr_bytes", 5);
  Pin write_data_ = bench_.output("wr_data", 8 * beat_bytes);
  Pin done_ = bench_.output("done", 1);
};

}  // namespace

std::unique_ptr<Transactor<ExchangeRequest>> make_exchange_transactor(Bench& bench, uint32_t version) {
  return std::make_unique<ExchangeTransactor>(bench, version);
}

}  // namespace ipusim::rtl
