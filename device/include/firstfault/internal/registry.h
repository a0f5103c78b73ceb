// The process's settings, and every translation unit that needs a copy. Without -rdc each unit has
// device variables of its own, which only its own host code can reach.

#ifndef FIRSTFAULT_INTERNAL_REGISTRY_H_
#define FIRSTFAULT_INTERNAL_REGISTRY_H_

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <mutex>

#include "firstfault/internal/settings.h"

namespace firstfault::internal {

struct Unit {
  // Copies the settings to the current device. Returns an error, or null.
  const char* (*upload)(Settings);
  Unit* next;
};

class Registry {
 public:
  // Default visibility makes this one object across shared libraries, which may have been built
  // against different releases. Rename it whenever Registry, Unit or Settings changes.
  __attribute__((visibility("default"))) static Registry& SharedV1() {
    static Registry registry;
    return registry;
  }

  void Add(Unit& unit) {
    const std::lock_guard<std::mutex> lock(mutex_);
    unit.next = units_;
    units_ = &unit;
    ++generation_;
  }

  void Remove(const Unit& unit) {
    const std::lock_guard<std::mutex> lock(mutex_);
    Unit** link = &units_;
    while (*link != &unit) link = &(*link)->next;
    *link = unit.next;
  }

  void SetRank(uint32_t rank) {
    const std::lock_guard<std::mutex> lock(mutex_);
    settings_.rank_plus_one = rank + 1;
  }

  void SetCheckModes(const CheckModes& modes) {
    const std::lock_guard<std::mutex> lock(mutex_);
    settings_.checks = modes;
    environment_error_ = nullptr;
  }

  Settings settings() {
    const std::lock_guard<std::mutex> lock(mutex_);
    return settings_;
  }

  // Moves on when a device's copies may be out of date.
  uint32_t generation() const { return generation_; }
  void MarkChanged() { ++generation_; }

  // Updates every unit on the current device. Returns the first error, or null.
  const char* Upload() {
    const std::lock_guard<std::mutex> lock(mutex_);
    const char* first_error = environment_error_;
    for (const Unit* unit = units_; unit != nullptr; unit = unit->next) {
      const char* error = unit->upload(settings_);
      if (first_error == nullptr) first_error = error;
    }
    return first_error;
  }

  // Reads FIRSTFAULT_CHECKS, the first time only. That is not done while libraries load, since a
  // Python program may set it after its imports.
  Registry& WithEnvironment() {
    const std::lock_guard<std::mutex> lock(mutex_);
    const char* modes = environment_read_ ? nullptr : std::getenv("FIRSTFAULT_CHECKS");
    if (modes != nullptr && ParseCheckModes(modes, settings_.checks) != nullptr) {
      environment_error_ = "ignoring FIRSTFAULT_CHECKS, which should read like fatal,indices=warn";
    }
    environment_read_ = true;
    return *this;
  }

 private:
  std::mutex mutex_;
  Unit* units_ = nullptr;
  Settings settings_ = {};
  bool environment_read_ = false;
  const char* environment_error_ = nullptr;
  std::atomic<uint32_t> generation_ = 1;
};

// Keeps a unit in the registry for as long as its library is loaded.
class Registration {
 public:
  explicit Registration(const char* (*upload)(Settings)) : unit_{upload, nullptr} {
    Registry::SharedV1().Add(unit_);
  }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { Registry::SharedV1().Remove(unit_); }

 private:
  Unit unit_;
};

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_REGISTRY_H_
