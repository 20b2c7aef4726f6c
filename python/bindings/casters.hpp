#pragma once

// How values cross between Python and C++.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "compiler/ops/math.hpp"

namespace ipusim::python {

namespace nb = nanobind;
using namespace nb::literals;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// The first base of a class that must be destroyed without the GIL. Its destructor fills this in.
struct GilRelease {
  std::optional<nb::gil_scoped_release> others_go_on;
};

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// The format of an array whose element type NumPy has from ml_dtypes. It is null for any other object.
const NumberFormat* added_format_of(nb::handle array) noexcept;
/// A view of such an array as unsigned integers, which DLPack can carry. It is null if there is none.
nb::object bits_of(nb::handle array, const NumberFormat& format) noexcept;

/// Copies an array, as the format `added` if that is given. The result is empty for a type that no tensor has.
std::optional<HostTensor> tensor_of(const InputArray& array, const NumberFormat* added);
/// The absent tensor that an `ipusim.ir.arrays.Absent` stands for. The result is empty for any other object.
std::optional<HostTensor> absent_tensor_of(nb::handle array) noexcept;
/// Copies a tensor. The result is null, with Python's error set, if the type needs ml_dtypes and that is missing.
nb::object array_of(const HostTensor& tensor) noexcept;

void bind_types(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_training(nb::module_& module);
void bind_ir(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_bare_device(nb::module_& module);
void bind_costs(nb::module_& module);
void bind_onnx(nb::module_& module);

}  // namespace ipusim::python

namespace nanobind::detail {

template <>
struct type_caster<ipusim::Shape> {
  NB_TYPE_CASTER(ipusim::Shape, io_name("collections.abc.Sequence[int]", "list[int]"))

  template <typename Flags>
  bool from_python(handle source, Flags flags, cleanup_list* cleanup) noexcept {
    make_caster<std::vector<int64_t>> list;
    if (!list.from_python(source, flags, cleanup)) return false;
    value.assign(list.value.begin(), list.value.end());
    return true;
  }
  static handle from_cpp(const ipusim::Shape& shape, rv_policy policy, cleanup_list* cleanup) noexcept {
    return make_caster<std::vector<int64_t>>::from_cpp(std::vector<int64_t>(shape.begin(), shape.end()), policy,
                                                       cleanup);
  }
};

template <>
struct type_caster<ipusim::HostTensor> {
  NB_TYPE_CASTER(ipusim::HostTensor, const_name("numpy.typing.NDArray[typing.Any]"))

  template <typename Flags>
  bool from_python(handle source, Flags flags, cleanup_list* cleanup) noexcept {
    if (const auto absent = ipusim::python::absent_tensor_of(source)) {
      value = *absent;
      return true;
    }
    make_caster<ipusim::python::InputArray> array;
    const ipusim::NumberFormat* added = ipusim::python::added_format_of(source);
    const object plain = added != nullptr ? ipusim::python::bits_of(source, *added) : borrow(source);
    const auto tensor = plain && array.from_python(plain, flags, cleanup)
                            ? ipusim::python::tensor_of(array.value, added)
                            : std::nullopt;
    if (tensor) value = *tensor;
    return tensor.has_value();
  }
  static handle from_cpp(const ipusim::HostTensor& tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return ipusim::python::array_of(tensor).release();
  }
};

/// For a class that is made from a tensor or from a number.
template <typename Operand, typename Tensor>
struct operand_caster {
  using Either = make_caster<std::variant<Tensor, double>>;
  using Value = Operand;
  static constexpr auto Name = Either::Name;
  template <typename T>
  using Cast = movable_cast_t<T>;
  template <typename T>
  static constexpr bool can_cast() {
    return true;
  }

  template <typename Flags>
  bool from_python(handle source, Flags flags, cleanup_list* cleanup) noexcept {
    Either either;
    if (!either.from_python(source, flags, cleanup)) return false;
    value = std::visit([](const auto& one) { return Operand(one); }, either.operator std::variant<Tensor, double>&());
    return true;
  }
  static handle from_cpp(const Operand& operand, rv_policy /*policy*/, cleanup_list* cleanup) noexcept {
    return operand.tensor ? make_caster<Tensor>::from_cpp(operand.tensor, rv_policy::copy, cleanup)
                          : PyFloat_FromDouble(operand.number);
  }
  explicit operator Operand*() { return &value; }
  explicit operator Operand&() { return value; }
  explicit operator Operand&&() { return std::move(value); }

  Operand value = 0.0;
};

template <>
struct type_caster<ipusim::compiler::Operand> : operand_caster<ipusim::compiler::Operand, ipusim::compiler::Tensor> {};

}  // namespace nanobind::detail
