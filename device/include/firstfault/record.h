// The layout of what the device library prints, shared by the library and the decoder. Plain
// C++17. docs/device-library.md is the specification.
//
// Version 1 is frozen, since users' binaries outlive our releases. Any change to a constant, a
// field or the grammar of a line needs a new kVersion.

#ifndef FIRSTFAULT_RECORD_H_
#define FIRSTFAULT_RECORD_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define FIRSTFAULT_HOST_DEVICE __host__ __device__
#else
#define FIRSTFAULT_HOST_DEVICE
#endif

// Device code keeps its loops rolled: the failure path's registers count against every kernel.
#ifdef __CUDA_ARCH__
#define FIRSTFAULT_ROLLED _Pragma("unroll 1")
#else
#define FIRSTFAULT_ROLLED
#endif

// Macros, so that they can be pasted into format strings.
#define FIRSTFAULT_LINE_TAG "[CUDA_KERNEL_ASSERT] ff"
#define FIRSTFAULT_LINE_START FIRSTFAULT_LINE_TAG "1 "

namespace firstfault::wire {

inline constexpr uint32_t kVersion = 1;
inline constexpr int kMaxValues = 8;

enum class ValueType : uint8_t {
  kNone = 0,
  kBool = 1,
  kInt8 = 2,
  kInt16 = 3,
  kInt32 = 4,
  kInt64 = 5,
  kUint8 = 6,
  kUint16 = 7,
  kUint32 = 8,
  kUint64 = 9,
  kFloat16 = 10,
  kBfloat16 = 11,
  kFloat32 = 12,
  kFloat64 = 13,
  kPointer = 14,
};

inline constexpr uint8_t kFatalFlag = 1;
inline constexpr uint8_t kHostFlag = 2;  // Failed on the CPU: no block, thread or device.

// One failure. Its little-endian bytes, up to the last value in use, are printed as base64url.
struct Record {
  uint32_t checksum;  // See Checksum().
  uint32_t types;     // A ValueType in each four bits, lowest first, then kNone.
  uint64_t time_ns;   // The GPU's global timer.
  uint32_t block_x;
  uint16_t block_y;
  uint16_t block_z;
  uint16_t thread_x;
  uint16_t thread_y;
  uint8_t thread_z;
  uint8_t flags;
  uint16_t device_plus_one;  // 0 when unknown.
  uint32_t rank_plus_one;    // 0 when unknown.
  uint32_t launch_token;     // 0 when unknown.
  // Signed integers are sign-extended. Everything else is its own bits, zero-extended.
  uint64_t values[kMaxValues];
};

inline constexpr size_t kHeaderBytes = offsetof(Record, values);
static_assert(kHeaderBytes == 40 && sizeof(Record) == 104, "the layout has no padding");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are little-endian");

FIRSTFAULT_HOST_DEVICE constexpr ValueType TypeAt(uint32_t types, int index) {
  return static_cast<ValueType>((types >> (4 * index)) & 15);
}

FIRSTFAULT_HOST_DEVICE constexpr int ValueCount(uint32_t types) {
  int count = 0;
  FIRSTFAULT_ROLLED
  for (; types != 0; types >>= 4) ++count;
  return count;
}

FIRSTFAULT_HOST_DEVICE constexpr uint32_t RecordBytes(uint32_t types) {
  return static_cast<uint32_t>(kHeaderBytes + sizeof(uint64_t) * ValueCount(types));
}

FIRSTFAULT_HOST_DEVICE constexpr uint32_t Base64Length(uint32_t bytes) {
  return (4 * bytes + 2) / 3;
}

inline constexpr uint32_t kMaxPayloadLength = Base64Length(sizeof(Record));

// CRC-32 as zlib computes it, continuing from `crc`.
FIRSTFAULT_HOST_DEVICE constexpr uint32_t Crc32(const char* bytes, uint32_t size,
                                                uint32_t crc = 0) {
  crc = ~crc;
  FIRSTFAULT_ROLLED
  for (uint32_t i = 0; i < size; ++i) {
    crc ^= static_cast<uint8_t>(bytes[i]);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0xedb88320U & (0U - (crc & 1U)));
  }
  return ~crc;
}

// Starts from the site's token, so that a damaged token fails the check as well.
FIRSTFAULT_HOST_DEVICE inline uint32_t Checksum(const Record& record, uint32_t site_token) {
  constexpr uint32_t kSkipped = sizeof(record.checksum);
  return Crc32(reinterpret_cast<const char*>(&record) + kSkipped,
               RecordBytes(record.types) - kSkipped, site_token);
}

FIRSTFAULT_HOST_DEVICE constexpr char Base64Digit(uint32_t six_bits) {
  if (six_bits < 26) return static_cast<char>('A' + six_bits);
  if (six_bits < 52) return static_cast<char>('a' + six_bits - 26);
  if (six_bits < 62) return static_cast<char>('0' + six_bits - 52);
  return six_bits == 62 ? '-' : '_';
}

// Sets the checksum and writes the record to `payload` as a NUL-terminated string.
FIRSTFAULT_HOST_DEVICE inline void Encode(Record& record, uint32_t site_token,
                                          char (&payload)[kMaxPayloadLength + 1]) {
  record.checksum = Checksum(record, site_token);
  const auto* bytes = reinterpret_cast<const uint8_t*>(&record);
  const uint32_t size = RecordBytes(record.types);
  uint32_t length = 0;
  FIRSTFAULT_ROLLED
  for (uint32_t bit = 0; bit < 8 * size; bit += 6) {
    const uint32_t at = bit / 8;
    const uint32_t pair = bytes[at] * 256U + (at + 1 < size ? bytes[at + 1] : 0U);
    payload[length++] = Base64Digit((pair >> (10 - bit % 8)) & 63);
  }
  payload[length] = '\0';
}

// In the fields of site and launch lines, these bytes are written as \xHH.
FIRSTFAULT_HOST_DEVICE constexpr bool NeedsEscape(char c) {
  return c < ' ' || c > '~' || c == '`' || c == '\\';
}

FIRSTFAULT_HOST_DEVICE constexpr bool IsSigned(ValueType type) {
  return type >= ValueType::kInt8 && type <= ValueType::kInt64;
}

FIRSTFAULT_HOST_DEVICE constexpr bool IsFloating(ValueType type) {
  return type >= ValueType::kFloat16 && type <= ValueType::kFloat64;
}

template <class To, class From>
FIRSTFAULT_HOST_DEVICE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// The exact value of a kFloat16, kBfloat16 or kFloat32.
FIRSTFAULT_HOST_DEVICE inline float ToFloat(ValueType type, uint32_t bits) {
  if (type == ValueType::kFloat32) return BitCast<float>(bits);
  if (type == ValueType::kBfloat16) return BitCast<float>(bits << 16);
  const uint32_t sign = (bits & 0x8000) << 16;
  const uint32_t magnitude = bits & 0x7fff;
  if (magnitude >= 0x7c00) return BitCast<float>(sign | 0x7f800000 | magnitude << 13);
  if (magnitude >= 0x400) return BitCast<float>(sign | ((magnitude << 13) + (112U << 23)));
  return BitCast<float>(sign | BitCast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

}  // namespace firstfault::wire

#endif  // FIRSTFAULT_RECORD_H_
