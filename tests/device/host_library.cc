#include "firstfault/assert.cuh"

__attribute__((visibility("default"))) bool CheckInLibrary(int value) {
  return FIRSTFAULT_CHECK(value >= 0, "{} is negative", value);
}
