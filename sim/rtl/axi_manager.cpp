#include "sim/rtl/axi_manager.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace ipusim::rtl {
namespace {

std::string find_prefix(Bench& bench) {
  constexpr std::string_view mark = "awvalid";
  std::vector<std::string> prefixes;
  for (const Pin& pin : bench.pins()) {
    if (pin.is_input && boost::iends_with(pin.name, mark))
      prefixes.emplace_back(pin.name.substr(0, pin.name.size() - mark.size()));
  }
  if (prefixes.empty()) bench.fail("the design has no AXI4-Lite port: no input's name ends in awvalid");
  if (prefixes.size() > 1)
    bench.fail(fmt::format("set 'prefix' to one of the design's ports: {}", fmt::join(prefixes, ", ")));
  return prefixes[0];
}

/// A prefix may be written without its last underscore.
std::string complete_prefix(const Bench& bench, const std::string& prefix) {
  const auto fits = [&](const Pin& pin) { return boost::iequals(pin.name, prefix + "_awvalid"); };
  return std::ranges::any_of(bench.pins(), fits) ? prefix + '_' : prefix;
}

}  // namespace

AxiManager::AxiManager(Bench& bench, const RtlSetup::Attachment& setup)
    : bench_(bench), prefix_(setup.prefix.empty() ? find_prefix(bench) : complete_prefix(bench, setup.prefix)) {
  if (write_data_.payload.width != 32 && write_data_.payload.width != 64)
    bench.fail(
        fmt::format("{} has {} bits, and AXI4-Lite has 32 or 64", write_data_.payload.name, write_data_.payload.width));
  strobes_ = optional_pin("wstrb", true, word_bytes_);
  const auto with_prefix = [&](const std::string& name) { return optional_pin(name, true, 1) ? prefix_ + name : name; };
  bench.reset(with_prefix(setup.clock), with_prefix(setup.reset), setup.reset_active == RtlSetup::high);
  idle(1);
}

std::optional<Pin> AxiManager::optional_pin(const std::string& name, bool is_input, uint32_t width) const {
  const std::string whole = prefix_ + name;
  if (std::ranges::none_of(bench_.pins(), [&](const Pin& pin) { return boost::iequals(pin.name, whole); }))
    return std::nullopt;
  return is_input ? bench_.input(whole, width) : bench_.output(whole, width);
}

AxiManager::Request AxiManager::request_channel(const std::string& name, const std::string& payload) const {
  return {bench_.input(prefix_ + name + "valid", 1), bench_.output(prefix_ + name + "ready", 1),
          bench_.input(prefix_ + payload)};
}

AxiManager::Answer AxiManager::answer_channel(const std::string& name, bool has_data) const {
  return {bench_.output(prefix_ + name + "valid", 1), bench_.input(prefix_ + name + "ready", 1),
          optional_pin(name + "resp", false, 2),
          has_data ? std::optional(bench_.output(prefix_ + "rdata", write_data_.payload.width)) : std::nullopt};
}

void AxiManager::access(uint64_t address, std::span<std::byte> data, bool write) {
  while (!data.empty()) {
    const size_t first = address % word_bytes_;
    const size_t count = std::min(data.size(), word_bytes_ - first);
    const Pin& address_pin = (write ? write_address_ : read_address_).payload;
    const uint64_t aligned = address - address % 4;
    address_pin.set(aligned);
    if (address_pin.get() != aligned)
      bench_.fail(
          fmt::format("the address {:#x} is beyond the {} bits of {}", address, address_pin.width, address_pin.name));
    std::array<std::byte, sizeof(uint64_t)> word{};
    if (write) {
      if (count < word_bytes_ && !strobes_) bench_.fail("a write to part of a word needs a wstrb pin");
      if (strobes_) strobes_->set(((1U << count) - 1) << first);
      std::ranges::copy(data.first(count), &word[first]);
      write_data_.payload.set(std::bit_cast<uint64_t>(word));
      present({&write_address_, &write_data_});
      take(written_);
    } else {
      present({&read_address_});
      word = std::bit_cast<decltype(word)>(take(read_));
      std::copy_n(&word[first], count, data.begin());
    }
    address += count;
    data = data.subspan(count);
  }
}

void AxiManager::idle(int64_t clocks) {
  for (int64_t i = 0; i < clocks; ++i) {
    bench_.progress("");
    settle(nullptr);
    bench_.tick();
  }
}

void AxiManager::settle(const Answer* awaited) {
  bench_.settle();
  for (const Answer* channel : {&written_, &read_}) {
    if (channel != awaited && channel->valid.high())
      bench_.fail(fmt::format("it breaks AXI4-Lite: {} is high, and no request that has been accepted is unanswered",
                              channel->valid.name));
  }
}

void AxiManager::present(std::initializer_list<const Request*> channels) {
  std::vector<const Request*> waiting = channels;
  for (const Request* channel : waiting) channel->valid.set(1);
  bench_.progress(waiting[0]->ready.name);
  while (!waiting.empty()) {
    settle(nullptr);
    const size_t accepted = std::erase_if(waiting, [](const Request* channel) { return channel->ready.high(); });
    bench_.tick();
    for (const Request* channel : channels) channel->valid.set(std::ranges::count(waiting, channel));
    if (accepted > 0 && !waiting.empty()) bench_.progress(waiting[0]->ready.name);
  }
}

/// The answer is taken a clock after it appears, which shows whether the design holds it.
uint64_t AxiManager::take(const Answer& channel) {
  const auto payload = [&] {
    return std::pair(channel.response ? channel.response->get() : 0, channel.data ? channel.data->get() : 0);
  };
  bench_.progress(channel.valid.name);
  for (settle(&channel); !channel.valid.high(); settle(&channel)) bench_.tick();
  const auto [response, data] = payload();
  bench_.progress("");
  bench_.tick();
  channel.ready.set(1);
  settle(&channel);
  if (!channel.valid.high())
    bench_.fail(fmt::format("it breaks AXI4-Lite: {} fell before {} was high", channel.valid.name, channel.ready.name));
  if (payload() != std::pair(response, data))
    bench_.fail(fmt::format("it breaks AXI4-Lite: the answer changed while {} waited for {}", channel.valid.name,
                            channel.ready.name));
  bench_.progress("");
  bench_.tick();
  channel.ready.set(0);
  if (response != 0)
    bench_.fail(
        fmt::format("it answers {}", std::array{"", "EXOKAY, which AXI4-Lite lacks", "SLVERR", "DECERR"}.at(response)));
  return data;
}

}  // namespace ipusim::rtl
