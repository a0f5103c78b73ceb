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

struct Module {
  // Copies the settings to the current device. Returns an error, or null.
  const char* (*upload)(Settings);
  Module* next;
};

class Registry {
 public:
  // Default visibility makes this one object across shared libraries, which may have been built
  // against different releases. Rename it whenever Registry, Module or Settings changes.
  __attribute__((visibility("default"))) static Registry& SharedV1() {
    static Registry registry;
    return registry;
  }

  void Add(Module& module) {
    const std::lock_guard<std::mutex> lock(mutex_);
    module.next = modules_;
    modules_ = &module;
    ++generation_;
  }

  void Remove(const Module& module) {
    const std::lock_guard<std::mutex> lock(mutex_);
    Module** link = &modules_;
    while (*link != &module) link = &(*link)->next;
    *link = module.next;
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
    for (const Module* module = modules_; module != nullptr; module = module->next) {
      const char* error = module->upload(settings_);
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
  Module* modules_ = nullptr;
  Settings settings_ = {};
  bool environment_read_ = false;
  const char* environment_error_ = nullptr;
  std::atomic<uint32_t> generation_ = 1;
};

// Keeps a unit in the registry for as long as its library is loaded.
class Registration {
 public:
  explicit Registration(const char* (*upload)(Settings)) : module_{upload, nullptr} {
    Registry::SharedV1().Add(module_);
  }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { Registry::SharedV1().Remove(module_); }

 private:
  Module module_;
};

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_REGISTRY_H_
