#pragma once

#include <algorithm>

#include "spec/activity.hpp"
#include "spec/isa/matrix.hpp"

namespace ipusim {

/// The multiply-adds of the matrix unit's forms that have one rate, and so one peak.
struct MacCount {
  Count count;
  /// One of those forms.
  isa::MatrixPrecision form;
  /// What a report calls that peak.
  std::string_view peak_name;
};

inline constexpr auto mac_counts = std::to_array<MacCount>({
    {Count::macs_f32, isa::MatrixPrecision::f32, "float32"},
    {Count::macs_mixed, isa::MatrixPrecision::mixed, "float16 with float32 sums"},
    {Count::macs_f16, isa::MatrixPrecision::f16, "float16"},
    {Count::macs_bf16, isa::MatrixPrecision::bf16, "bfloat16"},
    {Count::macs_fp8, isa::MatrixPrecision::e4m3, "fp8"},
    {Count::macs_fp8_mixed, isa::MatrixPrecision::e4m3_mixed, "fp8 with float32 sums"},
    {Count::macs_int8, isa::MatrixPrecision::f16_i8, "int8"},
    {Count::macs_int8_mixed, isa::MatrixPrecision::f16_i8_mixed, "int8 with float32 sums"},
    {Count::macs_int8_f32, isa::MatrixPrecision::f32_i8, "int8 with float32 rows"},
    {Count::macs_int4, isa::MatrixPrecision::f16_i4, "int4"},
    {Count::macs_int4_mixed, isa::MatrixPrecision::f16_i4_mixed, "int4 with float32 sums"},
    {Count::macs_int4_f32, isa::MatrixPrecision::f32_i4, "int4 with float32 rows"},
});

/// The Count of each form, by its code. This does not compile if a form's rate has no row above.
inline constexpr auto mac_count_of_form = [] {
  std::array<Count, isa::matrix_form_count> counts{};
  for (const isa::MatrixForm& form : isa::matrix_forms) {
    const auto has_its_rate = [&](const MacCount& row) {
      return isa::form_of(row.form).key == form.key && isa::form_of(row.form).halvings == form.halvings;
    };
    counts.at(static_cast<size_t>(form.code)) = std::ranges::find_if(mac_counts, has_its_rate)->count;
  }
  return counts;
}();

}  // namespace ipusim
