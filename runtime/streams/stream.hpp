#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace ipusim {

/// Host-to-device data for one replica. The engine calls it from the thread of the run. An exception from any call
/// ends the run with an ApplicationError that names the stream and replica.
///
/// Each item handed out is followed by exactly one of `complete` and `invalidate`, before the run returns.
class StreamSource {
 public:
  virtual ~StreamSource() = default;

  /// Fills `item` if one is ready, without blocking. The device may never read it.
  virtual bool prefetch(std::span<std::byte> item) = 0;

  /// Fills `item`, which the device is waiting for, and may block until `stop` is requested.
  /// False if the stream has ended, or it gave up on that request.
  virtual bool fetch(std::span<std::byte> item, const std::stop_token& stop) = 0;

  /// The device has read the oldest item handed out; it will not be asked for again.
  virtual void complete() = 0;

  /// The device will not read the items handed out and not completed. Hand them out again, in order.
  virtual void invalidate() = 0;
};

/// Device-to-host data for one replica, under the same rules of threads and exceptions.
class StreamSink {
 public:
  virtual ~StreamSink() = default;

  /// Takes the next item, which is offered only once. Blocking here stalls the device, and must end when `stop` is
  /// requested.
  virtual void put(std::span<const std::byte> item, const std::stop_token& stop) = 0;

  /// The run is over, and every sink has had all its items.
  virtual void end_run() {}
};

/// A source, or else a sink, for one replica's stream.
struct StreamConnection {
  std::string stream;
  uint32_t replica = 0;
  std::shared_ptr<StreamSource> source;
  std::shared_ptr<StreamSink> sink;
};

/// Reads or writes the items of the caller's buffer in turn, wrapping at its end; the position lasts between runs.
/// A buffer of one item is a fixed buffer. It must outlive the connection, and its size be a multiple of the item's.
std::shared_ptr<StreamSource> ring_source(std::span<const std::byte> buffer);
std::shared_ptr<StreamSink> ring_sink(std::span<std::byte> buffer);

/// A source that keeps a copy of the items in flight, so that its producer never has to give one twice.
class RetainingSource : public StreamSource {
 public:
  bool prefetch(std::span<std::byte> item) final { return hand_out(item, nullptr); }
  bool fetch(std::span<std::byte> item, const std::stop_token& stop) final { return hand_out(item, &stop); }
  void complete() final;
  void invalidate() final { handed_out_ = 0; }

 protected:
  /// Fills in a new item. It may block only if there is a `stop`. False means "not now" without one, else "ended".
  virtual bool produce(std::span<std::byte> item, const std::stop_token* stop) = 0;
  /// Drops the items produced and not yet read.
  void forget() { retained_.clear(); }

 private:
  bool hand_out(std::span<std::byte> item, const std::stop_token* stop);

  std::deque<std::vector<std::byte>> retained_;
  size_t handed_out_ = 0;
};

/// Calls `produce` once for each item; false means that the stream has ended. With `ahead` it is called as early as
/// the stream's depth allows, so it must not wait for the device. Otherwise it is called when the device is waiting.
std::shared_ptr<StreamSource> callback_source(std::function<bool(std::span<std::byte>)> produce, bool ahead = true);
std::shared_ptr<StreamSink> callback_sink(std::function<void(std::span<const std::byte>)> consume);

/// Makes sources that each give every item of `source`. An item completes there when the first of them completes it.
std::vector<std::shared_ptr<StreamSource>> fan_out(std::shared_ptr<StreamSource> source, size_t readers);

}  // namespace ipusim
