#pragma once

/// @file
/// The host's ends of streams: sources that supply items to the device, and sinks that receive items from it. An item
/// is the bytes of one tensor.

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

  /// Fills `item` and returns true if one is ready, and otherwise returns false without blocking. The device may never
  /// read a prefetched item.
  virtual bool prefetch(std::span<std::byte> item) = 0;

  /// Fills `item`, which the device is waiting for. It may block until `stop` is requested. Returns false if the stream
  /// has ended, or if it gave up because of `stop`.
  virtual bool fetch(std::span<std::byte> item, const std::stop_token& stop) = 0;

  /// The device has read the oldest item handed out; it will not be asked for again.
  virtual void complete() = 0;

  /// The device will not read the items handed out and not completed. Hand them out again, in order.
  virtual void invalidate() = 0;
};

/// Receives device-to-host data for one replica. The engine calls it from the thread of the run, and an exception from
/// any call ends the run with an ApplicationError.
class StreamSink {
 public:
  virtual ~StreamSink() = default;

  /// Takes the next item, which is offered only once. Blocking here stalls the device, and must end when `stop` is
  /// requested.
  virtual void put(std::span<const std::byte> item, const std::stop_token& stop) = 0;

  /// Called when the run is over, and every sink has received all its items.
  virtual void end_run() {}
};

/// Pairs one replica's stream with a source or a sink, for RunOptions::connections. Set only one of the two.
struct StreamConnection {
  std::string stream;
  uint32_t replica = 0;
  std::shared_ptr<StreamSource> source;
  std::shared_ptr<StreamSink> sink;
};

/// Returns a source that reads the items of the caller's buffer in turn, and wraps at its end. The position lasts
/// between runs, and a buffer of one item is read again each time. The buffer must outlive the connection, and its size
/// must be a multiple of the item's.
std::shared_ptr<StreamSource> ring_source(std::span<const std::byte> buffer);
/// Returns a sink that writes items into the caller's buffer in turn, under the same rules as `ring_source`.
std::shared_ptr<StreamSink> ring_sink(std::span<std::byte> buffer);

/// A source that keeps a copy of the items in flight, so that its producer never has to give one twice.
class RetainingSource : public StreamSource {
 public:
  bool prefetch(std::span<std::byte> item) final { return hand_out(item, nullptr); }
  bool fetch(std::span<std::byte> item, const std::stop_token& stop) final { return hand_out(item, &stop); }
  void complete() final;
  void invalidate() final { handed_out_ = 0; }

 protected:
  /// Fills in a new item and returns true. If `stop` is null it must not block, and false means that no item is ready
  /// yet. Otherwise it may block until `stop` is requested, and false means that the stream has ended.
  virtual bool produce(std::span<std::byte> item, const std::stop_token* stop) = 0;
  /// Drops the items produced and not yet read.
  void forget() { retained_.clear(); }

 private:
  bool hand_out(std::span<std::byte> item, const std::stop_token* stop);

  std::deque<std::vector<std::byte>> retained_;
  size_t handed_out_ = 0;
};

/// Returns a source that calls `produce` once for each item, until it returns false to end the stream. With `ahead` it
/// is called as early as the stream's depth allows, so it must not wait for the device. Otherwise it is called only
/// when the device is waiting.
std::shared_ptr<StreamSource> callback_source(std::function<bool(std::span<std::byte>)> produce, bool ahead = true);
/// Returns a sink that calls `consume` with each item. The bytes are valid only during the call.
std::shared_ptr<StreamSink> callback_sink(std::function<void(std::span<const std::byte>)> consume);

/// Returns `readers` sources that each give every item of `source`. `source` is told that an item is complete when the
/// first reader completes it.
std::vector<std::shared_ptr<StreamSource>> fan_out(std::shared_ptr<StreamSource> source, size_t readers);

}  // namespace ipusim
