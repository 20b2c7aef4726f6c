#include "runtime/profile/trace_collector.hpp"

#include "runtime/ranks/job.hpp"
#include "support/bytes.hpp"
#include "support/packing.hpp"

namespace ipusim {

void TraceCollector::add(ChipId chip, std::span<const TraceRecord> records) {
  if (job_ == nullptr || job_->rank() == 0) return profiler_.add(chip, records);
  pack(packed_, chip);
  pack(packed_, records.size());
  pack_bytes(packed_, std::as_bytes(records));
}

bool TraceCollector::finish() {
  if (job_ == nullptr) return true;
  for (const std::string& part : job_->gather(std::move(packed_))) {
    for (std::string_view rest = part; !rest.empty();) {
      const auto chip = unpack<ChipId>(rest);
      const auto bytes = unpack_bytes(rest, unpack<size_t>(rest) * sizeof(TraceRecord));
      std::vector<TraceRecord> records(bytes.size() / sizeof(TraceRecord));
      copy_bytes(bytes, std::as_writable_bytes(std::span(records)));
      profiler_.add(chip, records);
    }
  }
  return job_->rank() == 0;
}

}  // namespace ipusim
