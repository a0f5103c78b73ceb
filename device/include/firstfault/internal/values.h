// Captures a macro's values as 64-bit words, with their types known at compile time.

#ifndef FIRSTFAULT_INTERNAL_VALUES_H_
#define FIRSTFAULT_INTERNAL_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "firstfault/record.h"

// Only their bits are read, so their headers are not needed, nor the operators that PyTorch's
// compiler flags remove.
struct __half;
struct __nv_bfloat16;

namespace firstfault::internal {

using wire::ValueType;

// Specialised for classes that hold nothing but a 16-bit float.
template <class T>
struct NarrowFloat : std::integral_constant<ValueType, ValueType::kNone> {};
template <>
struct NarrowFloat<__half> : std::integral_constant<ValueType, ValueType::kFloat16> {};
template <>
struct NarrowFloat<__nv_bfloat16> : std::integral_constant<ValueType, ValueType::kBfloat16> {};

// kNone if a record cannot carry T.
template <class T>
FIRSTFAULT_HOST_DEVICE constexpr ValueType TypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return ValueType::kBool;
  } else if constexpr (std::is_enum_v<T>) {
    return TypeOf<std::underlying_type_t<T>>();
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= sizeof(uint64_t)) {
    constexpr ValueType kNarrowest = std::is_signed_v<T> ? ValueType::kInt8 : ValueType::kUint8;
    constexpr int kDoublings = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T)) / 2;
    return static_cast<ValueType>(static_cast<int>(kNarrowest) + kDoublings);
  } else if constexpr (std::is_same_v<T, float>) {
    return ValueType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return ValueType::kFloat64;
  } else if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return ValueType::kPointer;
  } else {
    return NarrowFloat<T>::value;
  }
}

template <class T>
FIRSTFAULT_HOST_DEVICE uint64_t BitsOf([[maybe_unused]] const T& value) {
  if constexpr (TypeOf<T>() == ValueType::kNone || std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uintptr_t>(value);
  } else if constexpr (wire::IsFloating(TypeOf<T>())) {
    using Wide = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    return wire::BitCast<std::conditional_t<sizeof(T) == 2, uint16_t, Wide>>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

template <ValueType... kEach>
struct Values {
  static constexpr int kCount = sizeof...(kEach);

  FIRSTFAULT_HOST_DEVICE static constexpr uint32_t Types() {
    uint32_t types = 0;
    [[maybe_unused]] int shift = 0;
    ((types |= static_cast<uint32_t>(kEach) << shift % 32, shift += 4), ...);
    return types;
  }

  uint64_t bits[kCount == 0 ? 1 : kCount];
};

// The format is only here to save the macros from splitting it off. By value, since device code
// cannot bind a reference to a constexpr variable of the host.
template <class... T>
FIRSTFAULT_HOST_DEVICE Values<TypeOf<T>()...> Capture(const char* /*format*/, T... values) {
  static_assert(sizeof...(T) <= wire::kMaxValues, "firstfault: an assert carries at most 8 values");
  static_assert(((TypeOf<T>() != ValueType::kNone) && ...),
                "firstfault: a value must be an integer, bool, enum, float, double, half, bfloat16 "
                "or pointer");
  return {{BitsOf(values)...}};
}

// The operands of a comparison form, then the values of its message.
template <class Left, class Right>
struct Operands {
  Left left;
  Right right;

  template <class... T>
  FIRSTFAULT_HOST_DEVICE auto With(const char* format, T... values) const {
    return Capture(format, left, right, values...);
  }
};

template <class Left, class Right>
FIRSTFAULT_HOST_DEVICE Operands<Left, Right> BothOf(Left left, Right right) {
  return {left, right};
}

// 16-bit floats are compared as floats: under PyTorch's flags they have no operators.
template <class T>
FIRSTFAULT_HOST_DEVICE constexpr auto Comparable(T value) {
  if constexpr (NarrowFloat<T>::value == ValueType::kNone) {
    return value;
  } else {
    return wire::ToFloat(NarrowFloat<T>::value, wire::BitCast<uint16_t>(value));
  }
}

// How a value appears at the end of a site line: the printf conversion, and its argument.
FIRSTFAULT_HOST_DEVICE constexpr const char* ReadableConversion(ValueType type) {
  if (type == ValueType::kFloat64) return "%.17g";
  if (wire::IsFloating(type)) return "%.9g";
  if (type == ValueType::kPointer) return "0x%llx";
  return wire::IsSigned(type) ? "%lld" : "%llu";
}

FIRSTFAULT_HOST_DEVICE inline double ReadableFloat(ValueType type, uint64_t bits) {
  if (type == ValueType::kFloat64) return wire::BitCast<double>(bits);
  return wire::ToFloat(type, static_cast<uint32_t>(bits));
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_VALUES_H_
