#pragma once

#include <cstddef>
#include <span>
#include <tlm>

namespace ipusim::sim {

inline void fill_payload(tlm::tlm_generic_payload& payload, tlm::tlm_command command, uint64_t address,
                         std::span<std::byte> data) {
  payload.set_command(command);
  payload.set_address(address);
  payload.set_data_ptr(reinterpret_cast<unsigned char*>(data.data()));
  payload.set_data_length(static_cast<unsigned>(data.size()));
  payload.set_streaming_width(static_cast<unsigned>(data.size()));
}

/// One blocking base-protocol transaction. True if the target answered TLM_OK_RESPONSE.
inline bool transact(tlm::tlm_fw_transport_if<>& target, tlm::tlm_command command, uint64_t address,
                     std::span<std::byte> data, sc_core::sc_time& delay) {
  tlm::tlm_generic_payload payload;
  fill_payload(payload, command, address, data);
  target.b_transport(payload, delay);
  return payload.is_response_ok();
}

/// Inside the device, time is counted in cycles and no delay is annotated.
inline bool transact(tlm::tlm_fw_transport_if<>& target, tlm::tlm_command command, uint64_t address,
                     std::span<std::byte> data) {
  sc_core::sc_time delay = sc_core::SC_ZERO_TIME;
  return transact(target, command, address, data, delay);
}

inline bool tlm_read(tlm::tlm_fw_transport_if<>* target, uint64_t address, std::span<std::byte> data) {
  return transact(*target, tlm::TLM_READ_COMMAND, address, data);
}

inline bool tlm_write(tlm::tlm_fw_transport_if<>* target, uint64_t address, std::span<const std::byte> data) {
  // A write's target does not change the data.
  return transact(*target, tlm::TLM_WRITE_COMMAND, address, {const_cast<std::byte*>(data.data()), data.size()});
}

template <typename Value>
std::span<std::byte> storage_of(Value& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

inline std::span<std::byte> data_of(const tlm::tlm_generic_payload& payload) {
  return {reinterpret_cast<std::byte*>(payload.get_data_ptr()), payload.get_data_length()};
}

/// The target's side of a plain read or write: calls `access(address, data, is_write)`, which says whether the
/// address is good, and sets the response. Byte enables and streaming are refused, as the base protocol allows.
template <typename Access>
void respond(tlm::tlm_generic_payload& payload, Access access) {
  if (payload.get_byte_enable_ptr() != nullptr) return payload.set_response_status(tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE);
  if (payload.get_streaming_width() < payload.get_data_length()) {
    return payload.set_response_status(tlm::TLM_BURST_ERROR_RESPONSE);
  }
  const bool good = payload.get_command() == tlm::TLM_IGNORE_COMMAND ||
                    access(static_cast<uint64_t>(payload.get_address()), data_of(payload), payload.is_write());
  payload.set_response_status(good ? tlm::TLM_OK_RESPONSE : tlm::TLM_ADDRESS_ERROR_RESPONSE);
}

/// Reads or writes `data` at an offset of `storage`, if it fits.
inline bool access_storage(std::span<std::byte> storage, uint64_t offset, std::span<std::byte> data, bool write) {
  if (offset > storage.size() || data.size() > storage.size() - offset) return false;
  std::byte* place = storage.data() + offset;
  std::copy_n(write ? data.data() : place, data.size(), write ? place : data.data());
  return true;
}

}  // namespace ipusim::sim
