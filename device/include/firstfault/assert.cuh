// Asserts for CUDA kernels that carry their values. See docs/device-library.md.
//
//   FIRSTFAULT_ASSERT(row < rows, "row {} is past {}", row, rows);  // Ends the kernel.
//   FIRSTFAULT_ASSERT_LT(row, rows);                                // Says "row = 7, rows = 5".
//   if (!FIRSTFAULT_CHECK_IN("indices", row < rows, "row {}", row)) row = 0;  // Warns, by default.
//
// A condition is evaluated once, and a message's values only if it is false. NDEBUG has no effect.
// No assert is [[noreturn]]: FIRSTFAULT_ASSERT(false) does not stand in for a return statement.
//
// Compile-time choices, for each translation unit:
//   -DFIRSTFAULT_DISABLE  Asserts evaluate nothing, and checks only yield their condition.
//   -DFIRSTFAULT_MAILBOX  No printf, for kernels that use wgmma. Needs firstfault::Init().

#ifndef FIRSTFAULT_ASSERT_CUH_
#define FIRSTFAULT_ASSERT_CUH_

#include "firstfault/internal/failure.h"
#include "firstfault/launch.cuh"
#include "firstfault/runtime.h"

// After the condition or operands, each macro takes an optional string literal and a value for each
// {} in it. Pasting "" in front supplies the missing literal, and rejects anything but a literal.

#define FIRSTFAULT_ASSERT(condition, ...)                                      \
  do {                                                                         \
    FIRSTFAULT_INTERNAL_ASSERT(condition, #condition, kBraces, "" __VA_ARGS__) \
  } while (false)

// These compare as the operator does, and report both sides.
#define FIRSTFAULT_ASSERT_EQ(a, b, ...) \
  FIRSTFAULT_INTERNAL_COMPARE(a, ==, b, #a, #b, "" __VA_ARGS__)
#define FIRSTFAULT_ASSERT_NE(a, b, ...) \
  FIRSTFAULT_INTERNAL_COMPARE(a, !=, b, #a, #b, "" __VA_ARGS__)
#define FIRSTFAULT_ASSERT_LT(a, b, ...) FIRSTFAULT_INTERNAL_COMPARE(a, <, b, #a, #b, "" __VA_ARGS__)
#define FIRSTFAULT_ASSERT_LE(a, b, ...) \
  FIRSTFAULT_INTERNAL_COMPARE(a, <=, b, #a, #b, "" __VA_ARGS__)
#define FIRSTFAULT_ASSERT_GT(a, b, ...) FIRSTFAULT_INTERNAL_COMPARE(a, >, b, #a, #b, "" __VA_ARGS__)
#define FIRSTFAULT_ASSERT_GE(a, b, ...) \
  FIRSTFAULT_INTERNAL_COMPARE(a, >=, b, #a, #b, "" __VA_ARGS__)

// Yields the condition. FIRSTFAULT_CHECKS or SetCheckModes() says what else a failure does.
#define FIRSTFAULT_CHECK(condition, ...) \
  FIRSTFAULT_INTERNAL_CHECK("", condition, #condition, "" __VA_ARGS__)

// The same, in a group that can have a mode of its own. `group` is a string literal.
#define FIRSTFAULT_CHECK_IN(group, condition, ...) \
  FIRSTFAULT_INTERNAL_CHECK("" group, condition, #condition, "" __VA_ARGS__)

// The rest of this file is private.

#ifdef FIRSTFAULT_DISABLE
#define FIRSTFAULT_INTERNAL_ENABLED false
#else
#define FIRSTFAULT_INTERNAL_ENABLED true
#endif

#define FIRSTFAULT_INTERNAL_FIRST(first, ...) first

// Declares FirstfaultCall. A type is C++17's only way to hand strings to a template. Inside it,
// __func__ would name Get() and `message` could not mention a variable, so both are read outside.
#define FIRSTFAULT_INTERNAL_DESCRIBE_CALL(text, group, style, message, left, right)          \
  constexpr const char* firstfault_function = __func__; /* NOLINT(*-lambda-function-name) */ \
  constexpr const char* firstfault_message = message;                                        \
  struct FirstfaultCall {                                                                    \
    FIRSTFAULT_HOST_DEVICE static constexpr ::firstfault::internal::Source Get() {           \
      return {__FILE__,                                                                      \
              __LINE__,                                                                      \
              firstfault_function,                                                           \
              text,                                                                          \
              group,                                                                         \
              ::firstfault::internal::MessageStyle::style,                                   \
              firstfault_message,                                                            \
              left,                                                                          \
              right};                                                                        \
    }                                                                                        \
  }

#define FIRSTFAULT_INTERNAL_REPORT(handler, values) \
  ::firstfault::internal::handler<FirstfaultCall>(  \
      ::firstfault::internal::LaunchInScope(firstfault_launch), values)

// An `if` statement, like PyTorch's macros, whose callers may leave out the semicolon.
#define FIRSTFAULT_INTERNAL_ASSERT_WITH(condition, text, style, message, values) \
  if (FIRSTFAULT_INTERNAL_ENABLED && !(condition)) {                             \
    FIRSTFAULT_INTERNAL_DESCRIBE_CALL(text, "", style, message, "", "");         \
    FIRSTFAULT_INTERNAL_REPORT(OnFailedAssert, values);                          \
  }

#define FIRSTFAULT_INTERNAL_ASSERT(condition, text, style, ...)              \
  FIRSTFAULT_INTERNAL_ASSERT_WITH(condition, text, style,                    \
                                  FIRSTFAULT_INTERNAL_FIRST(__VA_ARGS__, 0), \
                                  ::firstfault::internal::Capture(__VA_ARGS__))

#define FIRSTFAULT_INTERNAL_COMPARE(a, op, b, a_text, b_text, ...)                           \
  do {                                                                                       \
    if (FIRSTFAULT_INTERNAL_ENABLED) {                                                       \
      const auto firstfault_a = (a);                                                         \
      const auto firstfault_b = (b);                                                         \
      const bool firstfault_holds = ::firstfault::internal::Comparable(firstfault_a)         \
          op ::firstfault::internal::Comparable(firstfault_b);                               \
      if (!firstfault_holds) {                                                               \
        FIRSTFAULT_INTERNAL_DESCRIBE_CALL(a_text " " #op " " b_text, "", kBraces,            \
                                          FIRSTFAULT_INTERNAL_FIRST(__VA_ARGS__, 0), a_text, \
                                          b_text);                                           \
        FIRSTFAULT_INTERNAL_REPORT(                                                          \
            OnFailedAssert,                                                                  \
            ::firstfault::internal::BothOf(firstfault_a, firstfault_b).With(__VA_ARGS__));   \
      }                                                                                      \
    }                                                                                        \
  } while (false)

#define FIRSTFAULT_INTERNAL_CHECK(group, condition, text, ...)                                 \
  __extension__({                                                                              \
    const bool firstfault_holds = static_cast<bool>(condition);                                \
    if (FIRSTFAULT_INTERNAL_ENABLED && !firstfault_holds) {                                    \
      FIRSTFAULT_INTERNAL_DESCRIBE_CALL(text, group, kBraces,                                  \
                                        FIRSTFAULT_INTERNAL_FIRST(__VA_ARGS__, 0), "", "");    \
      FIRSTFAULT_INTERNAL_REPORT(OnFailedCheck, ::firstfault::internal::Capture(__VA_ARGS__)); \
    }                                                                                          \
    firstfault_holds;                                                                          \
  })

#endif  // FIRSTFAULT_ASSERT_CUH_
